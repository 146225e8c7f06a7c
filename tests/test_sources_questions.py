"""What columns and cells mean, and how a set is merged and sampled."""

import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from anchorlens.errors import UserError
from anchorlens.records import Question, Skipped
from anchorlens.sources import as_json, load_questions, questions_from_rows

QUICK = settings(derandomize=True, deadline=None, max_examples=100, database=None)
SHARED = Path(__file__).parents[2] / "shared" / "data" / "questions"
USER, REPLY = {"role": "user", "content": "Who?"}, {"role": "assistant", "content": "Ada"}


def read_one(**cells):
    return questions_from_rows([{"question": "Who?", "answer": "Ada"} | cells])[0]


@pytest.mark.parametrize(
    ("cell", "golds"),
    [
        *[(text, (text,)) for text in ("Nan", "None", "007", "1.10", "AC/DC", "Paris, Texas", "[REC]")],
        ("[sic] and more", ("[sic] and more",)),
        (1990, ("1990",)),
        (1990.0, ("1990",)),
        (0, ("0",)),
        (False, ("no", "false")),
        (["a", " b ", "", None, "a"], ("a", "b")),
        (["a|b", "[1, 2]"], ("a|b", "[1, 2]")),
        ('["a", 1.10]', ("a", "1.10")),
        ("""['a', "it's"]""", ("a", "it's")),
        ("['a' 'b'\n 'c']", ("a", "b", "c")),
        ("[Ada, 007]", ("Ada", "007")),
        ("[“a, b”, “c”]", ("a, b", "c")),
        ("a | b", ("a", "b")),
        ({"Value": "A", "Aliases": ["B"], "NormalizedValue": "a"}, ("A", "B")),
        ("{'value': 'A', 'aliases': ['B']}", ("A", "B")),
        ({"text": ["A"], "answer_start": [3]}, ("A",)),
    ],
)
def test_golds(cell, golds):
    assert read_one(answer=cell).answers == golds


@QUICK
@given(st.lists(st.text(min_size=1).map(str.strip).filter(bool), min_size=1, max_size=4, unique=True))
def test_a_printed_list_reads_as_the_list(golds):
    for cell in (repr(golds), repr(tuple(golds)), "[" + " ".join(map(repr, golds)) + "]"):
        assert read_one(answer=cell).answers == tuple(golds)


@pytest.mark.parametrize("cell", ["", " ", None, float("nan"), "[]", '["a", "b"', {"x": 1}])
def test_a_row_without_a_readable_gold_is_skipped(cell):
    assert isinstance(read_one(answer=cell), Skipped)


CELLS = st.recursive(
    st.none()
    | st.booleans()
    | st.floats()
    | st.integers()
    | st.text("[]{}()'\",:|\\ a1.\ud800", max_size=12),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(["role", "content", "value", "sentences", "title"]), inner, max_size=3
        )
    ),
    max_leaves=6,
)


@settings(QUICK, max_examples=300)
@given(st.sampled_from(["question", "answer", "subj", "context", "messages", "exact_question"]), CELLS)
def test_any_cell_gives_a_whole_question_or_a_reason(column, cell):
    entry = read_one(**{column: cell})
    assert entry.reason if isinstance(entry, Skipped) else entry.question and all(entry.answers)


def test_every_field_is_found_in_any_case_and_survives_as_json():
    row = {"QUESTION": "Who?", "Possible Answers": '["Ada"]', "obj": "x", "Subj": "Nan", "prop": "author"}
    row |= {"s_pop": "12", "Context": "Text", "Response": " Ada ", "Correct": "YES"}
    row |= {"exact question": '["Who"]', "ExactAnswer": "Ada"}
    question = Question(
        "Who?", ("Ada",), 1, "Nan", "author", 12, "Text", None, " Ada ", True, ("Who",), "Ada"
    )
    assert questions_from_rows([row]) == questions_from_rows([as_json(question)]) == [question]


def test_alias_columns_add_golds_but_other_columns_do_not():
    assert read_one(aliases=["Lovelace"], possible_answers=["Ada", "Bob"]).answers == ("Ada", "Lovelace")


def test_columns_can_be_named_and_switched_off():
    rows = [{"Frage": "Wer?", "gold": "Ada", "answer": "Bob", "context": "Text"}]
    columns = {"question": "frage", "response": "answer", "context": ""}
    assert questions_from_rows(rows, columns=columns) == [Question("Wer?", ("Ada",), 1, response="Bob")]


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ([{"Frage": "Wer?"}], {}, "'Frage'.*--column question=NAME"),
        (["Who?"], {}, "no column of gold"),
        (["Who?"], {"columns": {"topic": "x"}}, "no field"),
        (["Who?"], {"columns": {"answer": "x"}}, "no column 'x'"),
        (["Who?"], {"limit": 0}, "at least 1"),
        ([], {}, "no rows"),
        ([["Who?", "Ada"]], {}, "row 1 is of type list"),
        ([{"question": "Who?", "response": "Ada", "correct": "maybe"}], {}, "Row 1: 'maybe' in 'correct'"),
        ("popq", {}, "builtin, popqa"),
        ("data/missing.csv", {}, "No such file"),
    ],
)
def test_mistakes_are_named(source, options, message):
    with pytest.raises(UserError, match=message):
        load_questions(source, **options)


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1,234", "2.5", "n/a"], [1234, 2.5, None]),
        (["1.234", "2,5"], [1234, 2.5]),
        (["1,234", "1,234,567"], [1234, 1234567]),
        (["1.234", "1 000", "1e3", 7, "１２"], [1.234, 1000, 1000, 7, 12]),
        (["1,234", "12"], None),
        (["1,5", "1.5"], None),
        (["inf"], None),
    ],
)
def test_popularity_is_read_by_the_notation_of_its_column(cells, numbers):
    rows = [{"question": "Who?", "answer": "Ada", "popularity": cell} for cell in cells]
    if numbers is None:
        with pytest.raises(UserError, match="not clearly a number"):
            questions_from_rows(rows)
    else:
        assert [question.popularity for question in questions_from_rows(rows)] == numbers


def test_responses_are_never_merged_and_an_empty_one_is_a_response():
    rows = [{"question": "Who?", "response": "Ada", "correct": 1}, {"question": "Who?", "correct": "no"}]
    assert [(q.response, q.correct) for q in load_questions(rows).questions] == [("Ada", True), ("", False)]


def test_a_verdict_without_a_response_labels_nothing():
    assert read_one(correct=True, exact_answer="Ada") == Question("Who?", ("Ada",), 1)


def test_a_chat_gives_question_and_response():
    expected = (Question("Who?", row=1, messages=(USER,), response="Ada"),)
    for source in (
        [{"messages": [USER, REPLY]}],
        [{"messages": str([USER, REPLY])}],
        {"messages": [USER, REPLY]},
    ):
        assert load_questions(source, need_gold=False).questions == expected
    assert isinstance(read_one(messages=[USER, REPLY, REPLY]), Skipped)
    assert isinstance(read_one(messages=[USER, REPLY], response="Bob"), Skipped)


def test_namesakes_merge_unless_their_contexts_differ():
    rows = [
        {"question": "Who?", "answer": "Ada", "s_pop": 1},
        {"question": "", "answer": "Nobody"},
        {"question": "Who? ", "answer": ["Bob", "Ada"], "s_pop": 9},
        {"question": "Who?", "answer": "Cy", "context": "Cy did."},
    ]
    found = load_questions(rows)
    assert [(q.row, q.answers, q.popularity) for q in found.questions] == [
        (1, ("Ada", "Bob"), 9),
        (4, ("Cy",), None),
    ]
    assert "no question: row 2" in str(found)
    assert "Merged 1 row" in str(found)


@QUICK
@given(st.integers(1, 40), st.integers(0, 40), st.integers())
def test_samples_are_nested_and_in_order(limit, more, seed):
    whole = load_questions([f"Question {number}" for number in range(50)], need_gold=False)
    small, large = (load_questions(whole, limit=n, seed=seed, need_gold=False) for n in (limit, limit + more))
    assert len(small) == limit
    assert list(small.questions) == [
        q for q in whole.questions if q in small.questions and q in large.questions
    ]


def test_frames_read_like_lists():
    rows = [{"question": "When?", "answer": 1990}, {"question": "Why?", "answer": None}]
    for frame in (pd.DataFrame(rows), pd.DataFrame(rows).set_index("question"), pl.DataFrame(rows).lazy()):
        assert load_questions(frame) == load_questions(rows)
    nested = pd.DataFrame([{"question": "Who?", "answer": {"value": "A", "aliases": np.array(["B", "C"])}}])
    assert load_questions(nested).questions[0].answers == ("A", "B", "C")


def test_a_summary_keeps_text_as_text():
    found = load_questions([{"question": "<script>", "answer": "a", "\x1b[2J": 1}])
    assert "<script>" not in found._repr_html_()
    assert "\x1b" not in str(found)


def test_builtin_questions_are_whole_and_load_without_heavy_libraries():
    found = load_questions("builtin")
    assert 1400 < len(found) < 1600
    assert (found.skipped, found.notes) == ((), ())
    assert min(Counter(question.relation for question in found.questions).values()) >= 50
    for question in found.questions:
        assert question.subject in question.question
        words = set(re.findall(r"\w+", question.question.lower())) | {"us", "no", "it", "he", "as", "at"}
        assert not words & {gold.lower() for gold in question.answers}
    code = "import sys, anchorlens.sources as s; s.load_questions('builtin'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"polars", "pandas", "datasets", "torch", "numpy"} & set(loaded)


@pytest.mark.skipif(not SHARED.exists(), reason="../shared/data is absent")
@pytest.mark.parametrize(
    ("file", "count"),
    [("popqa.tsv", 13066), ("triviaqa.jsonl", 7993), ("hotpotqa.json", 7405), ("nq_open.jsonl", 3610)],
)
def test_the_public_sets_lose_no_row(file, count):
    found = load_questions(SHARED / file)
    assert (found.name, len(found), found.skipped) == (Path(file).stem, count, ())
