import json
import random
import zlib

import pytest
import tiny

import anchorlens
from anchorlens.pipeline import study as pipeline


def coin(question, answers, response):
    """A grader for random models, which are never right: it takes about half of their responses."""
    return zlib.crc32(response.encode()) % 2 == 0


def question_rows(count, seed=0):
    draw = random.Random(seed)
    names = ["".join(draw.choices("abcdeilmnoprstu", k=draw.randint(3, 8))).title() for _ in range(count)]
    return [
        {
            "question": f"What is the {relation} of {name}?",
            "answer": name[::-1],
            "subject": name,
            "relation": relation,
            "popularity": draw.randint(1, 1000),
        }
        for name, relation in zip(names, ["capital", "flag"] * count, strict=False)
    ]


@pytest.fixture(scope="session")
def workshop(tmp_path_factory):
    """A folder with a tiny model, a question file and a grader, as a user would have them."""
    folder = tmp_path_factory.mktemp("workshop")
    tiny.build("llama", vocab_size=len(tiny.tokenizer())).save_pretrained(folder / "model")
    tiny.tokenizer().save_pretrained(folder / "model")
    (folder / "questions.jsonl").write_text("".join(json.dumps(row) + "\n" for row in question_rows(160)))
    return folder


@pytest.fixture
def undrawn(monkeypatch):
    """Drawing takes most of a tiny study's time, and has tests of its own."""
    monkeypatch.setattr(pipeline, "write_report", lambda *_: None)


def judged_rows(count):
    """Responses with labels that a random model's states can tell apart."""
    draw = random.Random(1)
    labels = [draw.random() < 0.5 for _ in range(count)]
    return [
        row | {"response": draw.choice(["Lima", "Paris"] if right else ["Rome", "Mars"]), "correct": right}
        for row, right in zip(question_rows(count, seed=1), labels, strict=True)
    ]


@pytest.fixture(scope="session")
def detector_folder(workshop):
    options = {"grader": coin, "max_new_tokens": 6, "shots": 1, "dtype": "float32"}
    anchorlens.train(workshop / "model", workshop / "questions.jsonl", out=workshop / "detector", **options)
    return workshop / "detector"
