"""Files in, files out, and the Hub's layouts."""

import csv
import datetime
import json

import openpyxl
import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from anchorlens.errors import UserError
from anchorlens.records import Question
from anchorlens.sources import check_output, load_questions, read_rows, rows_frame, write_rows
from anchorlens.sources.hub import read_hub_set

QUICK = settings(derandomize=True, deadline=None, max_examples=40, database=None)
FORMATS = ["csv", "tsv", "json", "jsonl", "parquet", "xlsx"]
ROWS = [{"question": "Où, then?", "answer": "007"}, {"question": "Who?", "answer": "None"}]
CSV = 'question,answer\n"Où, then?",007\nWho?,None\n'
COLUMNS = {name: [row[name] for row in ROWS] for name in ROWS[0]}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("files")


def saved(folder, name, content):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


@pytest.mark.parametrize(
    ("name", "content"),
    [
        *[("a.csv", CSV.encode(encoding)) for encoding in ("utf-8", "utf-8-sig", "utf-16", "cp1252")],
        ("a.CSV", CSV.replace("\n", "\r")),
        ("a.csv", "sep=;\r\nquestion;answer;\r\nOù, then?;007;\r\n;;\r\nWho?;None;\r\n"),
        ("a.csv", "My quiz\nMade on,Monday\n\n" + CSV),
        ("a.csv", 'question, answer\n"Où, then?", "007"\nWho?, None'),
        ("a.tsv", CSV),
        ("a.json", "\n".join(map(json.dumps, ROWS))),
        ("a.jsonl", json.dumps(ROWS, indent=2)),
        ("a.json", json.dumps({"version": 1, "data": ROWS})),
        ("a.json", json.dumps(dict(enumerate(ROWS)))),
        ("a.json", json.dumps(COLUMNS)),
        ("a.json", json.dumps({name: dict(enumerate(cells)) for name, cells in COLUMNS.items()})),
        ("a.json", json.dumps({"columns": list(COLUMNS), "data": [list(row.values()) for row in ROWS]})),
    ],
)
def test_ordinary_files(folder, name, content):
    assert read_rows(saved(folder, name, content)) == ROWS


def test_bare_quotes_in_a_tsv_are_text(folder):
    path = saved(folder, "a.tsv", 'question\tanswer\n"Up" is by?\tPixar\n"Open?\tYes\nLast?\tNo\n')
    assert [row["question"] for row in read_rows(path)] == ['"Up" is by?', '"Open?', "Last?"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "question,answer\nOù, then?,007\n", "row 1 .* has 3 cells"),
        ("a.csv", 'question,answer\nWho?,Ada\n"Open?,Yes\nLast?,No\n', "line 3"),
        ("a.jsonl", '{"question": "Who?"}\n{"question": }', "line 2"),
        ("a.json", "[" * 100_000, "nests too deeply"),
        ("a.json", json.dumps({"train": ROWS, "test": ROWS}), "several lists"),
        ("a.xlsx", CSV, "not an Excel workbook"),
        ("a.parquet", CSV, "not a whole Parquet"),
        ("a.doc", CSV, "no known format"),
    ],
    ids=lambda value: value[:20],
)
def test_broken_files_are_refused(folder, name, content, message):
    with pytest.raises(UserError, match=message):
        read_rows(saved(folder, name, content))


PIECES = ["question", "answer", '"question":', '"answer":', "a", "1", *"\n\r\t,;\"'[]{} \0é"]


@settings(QUICK, max_examples=300)
@given(st.sampled_from(["csv", "tsv", "json"]), st.lists(st.sampled_from(PIECES)).map("".join) | st.binary())
def test_any_file_is_read_or_refused(folder, extension, content):
    try:
        assert len(load_questions(saved(folder, f"fuzz.{extension}", content), need_gold=False))
    except UserError as error:
        assert "fuzz" in str(error)


def test_a_workbook_is_read_as_it_is_shown(folder):
    book = openpyxl.Workbook()
    book.active.append(["About this quiz"])
    sheet = book.create_sheet("Quiz")
    sheet.append(["Question", "Answer"])
    for cell, style in [(7, "000"), (0.25, "0%"), (1990, "General"), (datetime.date(2001, 2, 3), "d-mmm-yy")]:
        sheet.append([f"What is {cell}?", cell])
        sheet.cell(sheet.max_row, 2).number_format = style
    sheet["D3"] = "a remark"
    book.save(folder / "quiz.xlsx")
    found = load_questions(folder / "quiz.xlsx")
    assert [question.answers for question in found.questions] == [
        ("007",),
        ("25%",),
        ("1990",),
        ("2001-02-03",),
    ]


@pytest.mark.parametrize("extension", FORMATS)
@QUICK
@given(texts=st.lists(st.text() | st.text("=+-@'\" \t\r\n,;|1a", max_size=6), min_size=1, max_size=5))
@example(texts=["<r><t>x</t></r>", "_x0041_", "{=1}", "", "-3.5", "'-3.5", "#N/A"])
def test_written_text_reads_back_the_same(folder, extension, texts):
    rows = [{"question": "Who?", "response": text} for text in texts]
    write_rows(rows, folder / f"out.{extension}")
    assert read_rows(folder / f"out.{extension}") == rows


@pytest.mark.parametrize(("extension", "delimiter"), [("csv", ","), ("tsv", "\t")])
def test_delimited_output_has_no_formula(folder, extension, delimiter):
    write_rows([{"=name": cell} for cell in ("=1+1", " @x", "-2+3", "-3.5", -3.5)], folder / f"f.{extension}")
    with (folder / f"f.{extension}").open(newline="") as file:
        cells = [row[0] for row in csv.reader(file, delimiter=delimiter)]
    assert cells == ["'=name", "'=1+1", "' @x", "'-2+3", "-3.5", "-3.5"]


def test_a_workbook_has_no_formula(folder):
    write_rows([{"=a": "=1+1", "b": -3.5, "c": True, "d": ["x"]}], folder / "f.xlsx")
    header, row = openpyxl.load_workbook(folder / "f.xlsx").active.rows
    assert [cell.data_type for cell in (header[0], *row)] == ["s", "s", "n", "b", "s"]


def test_a_failed_write_leaves_the_old_file(tmp_path):
    out = saved(tmp_path, "old.xlsx", "old")
    with pytest.raises(UserError, match="Row 1, column 'a'"):
        write_rows([{"a": "x" * 40_000}], out)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_bad_outputs_are_refused_early(tmp_path):
    (tmp_path / "folder.csv").mkdir()
    for out in (tmp_path / "a.doc", tmp_path / "folder.csv", saved(tmp_path, "file", "") / "a.csv"):
        with pytest.raises(UserError, match=out.name):
            check_output(out)


def test_standard_output_is_strict_json_lines(capsys):
    write_rows([{"a": float("nan"), "b": datetime.date(2001, 2, 3)}], None)
    assert capsys.readouterr().out == '{"a": null, "b": "2001-02-03"}\n'


@pytest.mark.parametrize(
    ("values", "stored"),
    [
        ([1, 2.5, None], [1.0, 2.5, None]),
        ([["a"], []], [["a"], []]),
        (["a", ["b"], 1], ["a", '["b"]', "1"]),
        ([1, True], ["1", "true"]),
        ([["a", 1]], ['["a", 1]']),
        ([{"a": 1}, {"b": 2}], ['{"a": 1}', '{"b": 2}']),
        ([{}], ["{}"]),
    ],
)
def test_a_frame_loses_nothing_of_a_mixed_column(values, stored):
    assert rows_frame([{"x": value} for value in values])["x"].to_list() == stored


HOTPOT_CONTEXT = {"title": ["Ada"], "sentences": [["She wrote.", " Then more."]]}
HUB_FILES = {
    "test.tsv": {"subj": "Nan", "prop": "author", "obj": "x", "s_pop": 5, "possible_answers": '["Ada"]'},
    "unfiltered.nocontext/validation-00000-of-00001.parquet": {
        "answer": {"aliases": ["Lovelace", "Ada"], "normalized_value": "ada", "value": "Ada"}
    },
    "distractor/validation-00000-of-00001.parquet": {"answer": "Ada", "type": "x", "context": HOTPOT_CONTEXT},
    "nq_open/validation-00000-of-00001.parquet": {"answer": ["Ada"]},
    "nq_open/train-00000-of-00001.parquet": {"answer": ["Bob"]},
}


def test_named_sets_in_the_hubs_layouts(tmp_path, monkeypatch):
    for name, row in HUB_FILES.items():
        write_rows([{"question": "Who?"} | row], tmp_path / name)
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda *_, **__: tmp_path)
    assert load_questions("popqa").questions == (Question("Who?", ("Ada",), 1, "Nan", "author", 5),)
    assert load_questions("triviaqa").questions == (Question("Who?", ("Ada", "Lovelace"), 1),)
    for name in ("hotpotqa", "nq"):
        assert load_questions(name).questions == (Question("Who?", ("Ada",), 1),)
    open_book = load_questions("hotpotqa", columns={"context": "context"})
    assert open_book.questions[0].context == "Ada\nShe wrote. Then more."


def test_an_unreachable_hub_is_a_users_error(monkeypatch):
    def unreachable(*_, **__):
        raise ConnectionError("no network")

    monkeypatch.setattr("huggingface_hub.snapshot_download", unreachable)
    monkeypatch.setattr("datasets.load_dataset_builder", unreachable)
    for name in ("nq", "someone/questions:main:test"):
        with pytest.raises(UserError, match="no network"):
            load_questions(name)


@pytest.mark.parametrize("extension", ["csv", "parquet"])
def test_any_repository_by_split(tmp_path, monkeypatch, extension):
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr("datasets.config.HF_UPDATE_DOWNLOAD_COUNTS", False)
    repository = tmp_path / "repository"
    write_rows(ROWS, repository / f"test.{extension}")
    write_rows(ROWS[:1], repository / f"train.{extension}")
    assert read_hub_set(str(repository), None, None, {}).rows == ROWS
    assert read_hub_set(str(repository), None, "train", {}).rows == ROWS[:1]
    with pytest.raises(UserError, match="train, test"):
        read_hub_set(str(repository), None, "dev", {})


def test_parquet_keeps_its_types(folder):
    rows = [{"question": "Who?", "answer": ["Ada"], "id": 1}]
    pl.DataFrame(rows).write_parquet(folder / "a[1].parquet")
    assert read_rows(folder / "a[1].parquet") == rows
