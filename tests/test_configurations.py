"""Options from a file, and the shipped files on tiny models of the paper's architectures."""

import json
import tomllib
from functools import cache
from pathlib import Path

import pytest
import tiny
from conftest import question_rows
from transformers import LlamaTokenizer

import anchorlens
from anchorlens.cli import main
from anchorlens.sources.hub import NAMED_SETS

CONFIGURATIONS = sorted((Path(__file__).parents[1] / "configs").glob("*.toml"))
HEADERS = (
    "{{ bos_token }}{% for m in messages %}<|im_start|>{{ m.role }}\n\n"
    "{% if loop.first %}Today: {{ strftime_now('%d %b %Y') }}\n\n{% endif %}{{ m.content | trim }}<|im_end|>"
    "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n\n{% endif %}"
)
INSTRUCTIONS = (
    "{{ bos_token }}{% for m in messages %}{% if m.role == 'user' %} [INST] {{ m.content }} [/INST]"
    "{% elif m.role == 'assistant' %} {{ m.content }}{{ eos_token }}"
    "{% else %}{{ raise_exception('Only user and assistant roles') }}{% endif %}{% endfor %}"
)


@cache
def word_pieces():
    """Mistral's kind of vocabulary: a mark for the space, and single bytes for anything unknown."""
    letters = "abcdefghijklmnopqrstuvwxyzLPQRW"
    pieces = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), "▁", *letters]
    merges = [("▁", letter) for letter in letters]
    return {piece: number for number, piece in enumerate([*pieces, *map("".join, merges)])}, merges


def stand_in(name, folder):
    instruct = "Instruct" in name
    if "Llama" in name:
        tokenizer = tiny.tokenizer(HEADERS if instruct else None)
        shape = {"model_type": "llama", "rope_parameters": tiny.LLAMA3_ROPE, "tie_word_embeddings": True}
    else:
        tokenizer = LlamaTokenizer(*word_pieces(), add_bos_token=True)
        tokenizer.chat_template = INSTRUCTIONS if instruct else None
        if "v0.3" in name:
            tokenizer.add_tokens(["[INST]", "[/INST]"], special_tokens=True)
        shape = {"model_type": "mistral", "sliding_window": 64 if "v0.1" in name else None}
    tiny.build(vocab_size=len(tokenizer), **shape).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


@pytest.mark.parametrize("path", CONFIGURATIONS, ids=lambda path: path.stem)
def test_the_papers_configurations_run_on_tiny_models(path, tmp_path, monkeypatch, undrawn):
    shipped = tomllib.loads(path.read_text())
    assert set(shipped["data"]) == set(NAMED_SETS)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(anchorlens.Run, "__str__", lambda _: "")
    Path("rows.json").write_text(json.dumps(question_rows(130)))
    Path("coin.py").write_text(
        "import zlib\ndef coin(question, *_): return zlib.crc32(question.encode()) % 2 == 0"
    )
    models = [f"--model={stand_in(name, tmp_path / name)}" for name in shipped["model"]]
    small = [
        "--data=rows.json",
        "--max-new-tokens=3",
        "--shots=1",
        "--grader=coin.py:coin",
        "--dtype=float32",
    ]
    main(["study", "--config", str(path), *models, *small])
    run = anchorlens.Run(shipped["out"])
    for name in shipped["model"]:
        model = str((tmp_path / name).resolve())
        drawn = set(run.curves.filter(model=model).drop_nulls("value")["metric"])
        assert {"answer_accuracy", "idk_rate", "delta_p", "saliency", "patching", "awareness"} <= drawn
        cell = run.cell(model)
        sample, lab = cell.transcripts[0], run.lab(model)
        assert lab.text(sample, sample.question).strip() == cell.questions[0].question
        assert sample.prompt.endswith("A:") == ("Instruct" not in name)


def test_a_file_gives_what_python_gives_and_the_command_line_wins(tmp_path, monkeypatch):
    calls = []
    monkeypatch.setattr(anchorlens, "study", lambda **options: calls.append(options), raising=False)
    text = 'model = ["a/b", "c/d"]\nlimit = 5\nplain = true\nsites = ["mlp", "residual"]\n'
    text += 'out = "-x"\nprompt = "~/p"\n'
    (tmp_path / "c.toml").write_text(text + "[columns]\nquestion = 'Frage'\n", encoding="utf-8-sig")
    main(["study", "--model", "e/f", "--config", str(tmp_path / "c.toml")])
    expected = {
        "limit": 5,
        "plain": True,
        "sites": "mlp,residual",
        "out": "-x",
        "prompt": f"{Path.home()}/p",
        "columns": {"question": "Frage"},
    }
    assert calls == [expected | {"model": ["e/f"]}]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("limit = ", "TOML"),
        ("limit = 'many'", "invalid int"),
        ("limti = 5", "limti"),
        ("limti = false", "limti"),
        ("limit = [5, 6]", "limit"),
        ("limit = false", "true or false"),
        ("ray = 'somewhere:6379'", "may not set"),
        ("", "no option"),
        ("out = ''", "empty"),
        ("model = []", "empty"),
        ("[study]\nlimit = 5", "no heading"),
        ("trust-remote-code = true", "may not set"),
        ("grader = 'own.py:grade'", "may not set"),
    ],
)
def test_a_faulty_file_is_refused_with_the_cause(tmp_path, capsys, text, message):
    (tmp_path / "c.toml").write_text(text)
    with pytest.raises(SystemExit, match="2"):
        main(["study", "--config", str(tmp_path / "c.toml")])
    assert message in capsys.readouterr().err
