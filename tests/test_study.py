"""The study as users run it: its folder, its messages, and going on after trouble."""

import errno
import json
import shlex
import subprocess
import sys
import time

import polars as pl
import pytest
import tiny
from conftest import coin, question_rows

import anchorlens
from anchorlens import store
from anchorlens.cli import main
from anchorlens.commands.arguments import load_sets
from anchorlens.engine.runner import Runner
from anchorlens.errors import UserError
from anchorlens.pipeline.folder import RunFolder

SMALL = {"max_new_tokens": 4, "shots": 1, "shard_size": 40, "grader": "conftest:coin", "dtype": "float32"}
TABLES = ("curves.csv", "verdicts.csv", "pathway_table.csv", "samples.parquet", "scores.parquet")


def study(workshop, out, **changes):
    options = SMALL | {"experiments": "pathways,idk"} | changes
    return anchorlens.study(workshop / "model", workshop / "questions.jsonl", out=out, **options)


def assert_same_results(folder, expected):
    for name in TABLES:
        read = pl.read_csv if name.endswith("csv") else pl.read_parquet
        assert read(folder / name).equals(read(expected.path / name)), name


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def undisturbed(workshop, tmp_path_factory):
    return study(workshop, tmp_path_factory.mktemp("undisturbed"))


def test_the_folder_has_what_is_promised(undisturbed):
    run = undisturbed
    assert {"prompt", "response", "correct", "said_idk", "exact_question", "exact_answer"} <= set(
        run.samples.columns
    )
    first = run.samples.row(0, named=True)
    assert first["exact_question"] == ["capital", first["subject"]]
    assert first["prompt"].endswith(f"{first['question']}<|im_end|>\n<|im_start|>assistant\n")
    assert run.samples["cut_off"].any()
    assert len(run.scores) == 3 * 3 * (~run.samples["refused"]).sum()
    assert run.states().shape == (160, 3, 32)
    assert run.curves["value"].dtype == pl.Float64
    assert {stage["stage"] for stage in run.record["stages"] if stage["tokens"]} == {
        "respond",
        "knockout",
        "idk",
    }
    assert "<iframe" in run._repr_html_()
    assert not [path for path in run.path.rglob("*") if path.suffix in (".pkl", ".pt", ".part")]


def test_the_recorded_command_repeats_the_run_without_a_model_pass(undisturbed, capsys, undrawn):
    shards = {path: path.stat().st_mtime_ns for path in undisturbed.path.rglob("*.safetensors")}
    main(shlex.split(undisturbed.record["command"])[1:])
    assert "report.html" in capsys.readouterr().out
    assert shards == {path: path.stat().st_mtime_ns for path in undisturbed.path.rglob("*.safetensors")}


def test_the_recorded_command_spells_any_collection_and_path(workshop, tmp_path, undrawn):
    first = study(workshop, tmp_path, limit=10, sites={"residual"})
    words = shlex.split(study(workshop, first, limit=10, sites={"residual"}).record["command"])
    assert [words[words.index(option) + 1] for option in ("--sites", "--out")] == ["residual", str(tmp_path)]


def test_more_experiments_reuse_what_is_there(workshop, tmp_path, undisturbed, undrawn):
    study(workshop, tmp_path, experiments="pathways")
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.safetensors")}
    study(workshop, tmp_path, experiments="idk")
    assert before.items() < {(path, path.stat().st_mtime_ns) for path in tmp_path.rglob("*.safetensors")}
    study(workshop, tmp_path, experiments="pathways")
    assert_same_results(tmp_path, undisturbed)


def test_ctrl_c_goes_on_where_it_stopped(workshop, tmp_path, undisturbed, monkeypatch, undrawn):
    packed, passes = Runner.packed, []

    def interrupted(*arguments):
        passes.append(1)
        if len(passes) % 25 == 0:
            raise KeyboardInterrupt
        return packed(*arguments)

    monkeypatch.setattr(Runner, "packed", interrupted)
    stops = 0
    while not (tmp_path / "curves.csv").exists() and stops < 10:
        try:
            study(workshop, tmp_path)
        except KeyboardInterrupt:
            stops += 1
    assert stops > 0
    assert_same_results(tmp_path, undisturbed)


def test_kill_9_goes_on_where_it_stopped(workshop, tmp_path, undisturbed, undrawn):
    command = shlex.split(undisturbed.record["command"])
    command[command.index("--out") + 1] = str(tmp_path)
    process = subprocess.Popen([sys.executable, "-m", *command], cwd=__file__.rpartition("test_")[0])
    while process.poll() is None and len(list(tmp_path.rglob("*.safetensors"))) < 2:
        time.sleep(0.005)
    process.kill()
    assert process.wait() == -9
    study(workshop, tmp_path)
    assert_same_results(tmp_path, undisturbed)


def test_a_truncated_shard_is_made_again(workshop, tmp_path, undisturbed, undrawn):
    study(workshop, tmp_path)
    for cut, path in enumerate(sorted(tmp_path.rglob("*.safetensors"))[::3]):
        path.write_bytes(path.read_bytes()[: [0, 100, -1][cut % 3]])
    study(workshop, tmp_path)
    assert_same_results(tmp_path, undisturbed)


def test_a_full_disk_gets_a_message_and_loses_nothing(workshop, tmp_path, undisturbed, monkeypatch, undrawn):
    save = store.save_file

    def filling(tensors, path, metadata):
        save(tensors, path, metadata)
        if len(list(tmp_path.rglob("*.safetensors"))) == 3:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patched, pytest.raises(UserError, match=r"No space left.*Free some space"):
        patched.setattr(store, "save_file", filling)
        study(workshop, tmp_path)
    assert len(list(tmp_path.rglob("*.safetensors*"))) == 3
    study(workshop, tmp_path)
    assert_same_results(tmp_path, undisturbed)


def test_a_second_process_on_one_folder_is_told_to_wait(workshop, tmp_path):
    with RunFolder(tmp_path).locked(), pytest.raises(UserError, match="Another study is running"):
        study(workshop, tmp_path)


@pytest.mark.parametrize(
    "change", [{"shots": 2}, {"seed": 1}, {"limit": 100}, {"dtype": "bfloat16"}, {"grader": None}]
)
def test_another_configurations_run_is_left_alone(workshop, undisturbed, change):
    before = contents(undisturbed.path)
    with pytest.raises(UserError, match="another configuration's run"):
        study(workshop, undisturbed.path, **change)
    assert contents(undisturbed.path) == before


def test_changed_weights_under_the_same_name_are_not_mixed_in(tmp_path, undrawn):
    def run(seed):
        model = (tiny.build("llama", seed=seed), tiny.tokenizer())
        anchorlens.study(model, question_rows(5), experiments="pathways", max_new_tokens=2, out=tmp_path)

    run(0)
    with pytest.raises(UserError, match="weights"):
        run(1)


@pytest.mark.parametrize("name", ["thesis.tex", "run.json", "curves.csv"])
def test_someones_own_files_are_left_alone(workshop, tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(UserError, match="not an anchorlens run"):
        study(workshop, tmp_path)
    assert contents(tmp_path) == {tmp_path / name: b"{}"}


def test_too_few_right_responses_spare_the_other_data_sets(workshop, tmp_path, caplog):
    hard = [row | {"response": "Nope", "correct": n < 3} for n, row in enumerate(question_rows(50))]
    run = anchorlens.study(workshop / "model", [hard, workshop / "questions.jsonl"], out=tmp_path, **SMALL)
    assert "3 responses are right and 47 wrong" in run.record["cells"][0]["problem"]
    assert "--limit" in caplog.text
    assert len(run.samples) == 210
    assert set(run.curves["data"]) == {"questions (2)"}
    assert (tmp_path / "figures" / "delta_p.pdf").exists()


def test_a_question_too_long_for_the_model_is_named_and_never_cut(workshop, tmp_path, caplog, undrawn):
    rows = question_rows(4)
    rows[2]["context"] = "very long " * 400
    run = anchorlens.study(workshop / "model", rows, out=tmp_path / "some", **SMALL)
    assert run.samples["row"].to_list() == [1, 2, 4]
    assert "row 3" in caplog.text
    assert "Row 3" in run.record["cells"][0]["notes"][0]
    with pytest.raises(UserError, match="too long"):
        anchorlens.study(workshop / "model", rows[2:3], out=tmp_path / "none", **SMALL)


def test_several_models_cover_every_pair_base_and_slow_ones_included(workshop, tmp_path, undrawn):
    base = (tiny.architecture("gpt_neo"), tiny.tokenizer(None))
    rows = [row | {"response": row["subject"]} for row in question_rows(110)]
    options = {"experiments": "saliency", "shots": 0, "grader": coin}
    run = anchorlens.study([workshop / "model", base], rows, out=tmp_path, **options)
    assert run.curves["model"].n_unique() == 2
    assert "slow path" in run.record["cells"][1]["notes"][0]
    assert run.states("model").shape == (110, 3, 32)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("study --experiments pathway", "Choose from: pathways"),
        ("study --shots 99", "--shots must be"),
        ("study --limit x", "invalid int"),
        ("study --data absent.csv", "absent.csv"),
        ("study --prompt absent.txt", "--prompt needs"),
        ("report absent", "is not a run"),
        ("frobnicate", "invalid choice"),
    ],
)
def test_a_mistake_exits_2_with_one_message_and_without_torch(arguments, message, tmp_path):
    script = (
        "import sys\nfrom anchorlens.cli import main\ntry: main()\nfinally: print('torch' in sys.modules)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, *arguments.split()], capture_output=True, text=True, cwd=tmp_path
    )
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "False\n", 1)
    assert message in done.stderr
    assert not list(tmp_path.iterdir())


def test_column_names_of_an_own_file_spare_a_named_set():
    sets = load_sets(["builtin", [{"Frage": "Wer?", "answer": "Sie"}]], 5, 0, {"question": "Frage"})
    assert [len(questions.questions) for questions in sets] == [5, 1]


def test_data_and_grade_commands(tmp_path, capsys):
    path = tmp_path / "rows.csv"
    path.write_text(
        "id;Question;Gold;Response\n007;Capital of Peru?;Lima;It is Lima.\n2;Who?;pol;Napoleon\n3;Why?;;So\n"
    )
    main(["data", str(path), "--json"])
    printed = capsys.readouterr()
    assert [json.loads(line)["answers"] for line in printed.out.splitlines()] == [["Lima"], ["pol"]]
    assert "Row 3" in printed.err
    main(["grade", str(path)])
    graded = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [(row["id"], row["correct"]) for row in graded] == [("007", True), ("2", False), ("3", None)]
    main(["grade", str(path), "--out", str(tmp_path / "out.parquet")])
    assert pl.read_parquet(tmp_path / "out.parquet").to_dicts() == graded
