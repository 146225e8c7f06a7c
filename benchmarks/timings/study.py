"""The rows for `study`."""

import json
import random
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import anchorlens
from anchorlens.run_record import read_record
from timings import inside, shapes
from timings.bench import Bench, Case, in_python, installed
from timings.processes import apart
from timings.table import Row, Timing

COIN = f"{Path(__file__).with_name('coin.py')}:coin"
STOCK = "transformers"
_OTHER_PEERS = {
    "transformers, prefix cached": "transformers",
    "transformers, prefix cached, states kept while generating": "transformers",
    "nnsight": "nnsight",
    "TransformerLens": "transformer_lens",
}
_PASSAGE_WORDS = 740


def _record(bench: Bench, case: Case) -> dict:
    return read_record(bench.study(case)[1])


def _beside(bench: Bench, case: Case, title: str, steps: dict[str, Timing], peer: str = STOCK) -> Row:
    if _record(bench, case)["cells"][0]["problem"]:
        title += " (too few for probes: no knockout)"
        steps = _without("knockout", steps)
    return Row(title, "command", bench.study(case)[0], peer, sum(steps.values(), Timing(0)) * case.limit)


def _without(step: str, steps: dict[str, Timing]) -> dict[str, Timing]:
    return {name: timing for name, timing in steps.items() if name != step}


def _stages_alone(bench: Bench, case: Case, whole: Row) -> Row:
    """On a GPU, starting up and drawing take far longer than either side's passes."""
    seconds = sum(stage["seconds"] for stage in _record(bench, case)["stages"] if stage["tokens"])
    return replace(whole, through="its model stages", ours=Timing(seconds)).at_least(5)


def pathways(bench: Bench) -> Iterator[Row]:
    case, title = bench.case, f"`pathways`, {bench.case}"
    row = _beside(bench, case, title, bench.stock)
    yield from [row.at_least(10)] if case.device == "cpu" else [row, _stages_alone(bench, case, row)]
    yield _beside(
        bench, case, title, _without("clean", bench.stock), f"{STOCK}, states kept while generating"
    ).at_least(2)
    for name, module in _OTHER_PEERS.items():
        if installed(module):
            yield _beside(bench, case, title, bench.peer(case, name), name).at_least(2)
    bare = replace(case, shots=0)
    yield _beside(bench, bare, f"{title}, `--shots 0`", bench.peer(bare)).at_least(3)


def passes(bench: Bench) -> Iterator[Row]:
    case = replace(bench.case, limit=500)
    ours, work, rate = apart(inside.time_passes, case)
    against = f"the needed products at {rate / 1e9:,.0f} GFLOP/s"
    yield Row(f"Model passes, {case}", "engine", ours, against, Timing(work / rate)).at_least(0.7)


def probes(bench: Bench) -> Iterator[Row]:
    ours, theirs, (our_area, their_area) = apart(inside.time_probes, bench.study(bench.case)[1])
    title, against = (
        f"All probes, {bench.case}, AUROC {our_area:.3f}",
        f"scikit-learn, AUROC {their_area:.3f}",
    )
    is_met = theirs.seconds >= 10 * ours.seconds and our_area > their_area - 0.005
    yield Row(title, "Python", ours, against, theirs).judged("10", is_met)


def sizes(bench: Bench) -> Iterator[Row]:
    rows = {
        case.limit: _beside(bench, case, f"`pathways`, {case}", bench.stock)
        for case in (replace(bench.case, limit=limit) for limit in (50, 500, 5000))
    }
    yield rows[50]
    few = vars(replace(bench.case, limit=50))
    yield replace(rows[50], through="Python", ours=in_python("study", **few, **_pathways_only(bench)))
    yield from (rows[500], rows[5000])
    small, large = rows[500].ours, rows[5000].ours
    time, memory = large.seconds / small.seconds, large.gigabytes / small.gigabytes
    title = f"Ten times the questions: {time:.1f} times the time, {memory:.2f} times the memory"
    row = Row(title, "command", large, "500 questions, ten times", small * 10)
    yield row.judged("11 and 1.3", time <= 11 and memory <= 1.3)


def factors(bench: Bench) -> Iterator[Row]:
    # A coin for a grader gives the probes both classes in so few questions.
    base = replace(bench.case, limit=200 if bench.case.device == "cpu" else 1000, grader=COIN)
    row = _beside(bench, base, f"`pathways`, {base}", bench.stock)
    yield row
    yield replace(row, through="Python", ours=in_python("study", **vars(base), **_pathways_only(bench)))
    changes = {
        "long questions": replace(base, data=bench.long_data),
        "float32": replace(base, dtype="float32"),
    }
    for name in bench.other_models:
        changes[Path(name).name] = replace(base, model=shapes.folder_for(name, bench.folder, base.device))
    for title, case in changes.items():
        # A whole batch of these two would take minutes.
        is_slow = base.device == "cpu" and title.startswith(("float32", "SmolLM2-1.7B"))
        row = _beside(bench, case, f"The same, {title}", bench.peer(case, batch=16 if is_slow else 32))
        yield from [row] if base.device == "cpu" else [row, _stages_alone(bench, case, row)]
    case = replace(base, data=str(_with_passages(bench)), limit=10 if base.device == "cpu" else 200)
    yield _beside(bench, case, f"{case} with 1,000-token contexts", bench.peer(case, batch=2))


def experiments(bench: Bench) -> Iterator[Row]:
    """What each adds to a finished `pathways` study."""
    case = replace(bench.case, limit=500)
    first, finished = bench.study(case)
    run = shutil.copytree(finished, bench.new_path())
    ours, samples = apart(inside.time_experiments, case, run, "all")
    further = apart(inside.time_further_steps, case, run)
    one_pass, probes = bench.stock["clean"], apart(inside.time_probes, run)[1]
    theirs = {
        "idk": further["idk"] * samples["idk"],
        "controls": one_pass * sum(n for name, n in samples.items() if "knockout_" in name) + probes * 2,
        "saliency": further["saliency"] * sum(n for name, n in samples.items() if "saliency" in name),
        "patching": one_pass * (samples["patching"] + samples["patching_other"]),
        "answer_only": further["answer_only"] * samples["answer_only"],
        "awareness": probes,
    }
    for name, timing in theirs.items():
        yield Row(f"`{name}`, {case}", "Python", ours[name], "transformers, scikit-learn", timing)
    yield Row(f"`popularity`, {case}", "Python", ours["popularity"], "our `pathways`", first)

    few = replace(bench.case, limit=100, grader=COIN)
    run = bench.new_path()
    ours, _ = apart(inside.time_experiments, few, run, "detectors")
    # Only part of its work: the passes of `p_true`, `thorough` and `mop`, and the search for `probe`.
    theirs = one_pass * (3 * few.limit) + apart(inside.time_probe_search, run)
    yield Row(f"`detectors`, {few}", "Python", ours["detectors"], "transformers, scikit-learn", theirs)


def _pathways_only(bench: Bench) -> dict:
    return {"experiments": "pathways", "out": bench.new_path()}


def _with_passages(bench: Bench) -> Path:
    """Each question gets a passage of its own, strung from the long questions' words."""
    words = " ".join(row.question for row in anchorlens.data(bench.long_data, limit=2000).questions).split()
    path, draw = bench.new_path(".jsonl"), random.Random(0)
    with path.open("w") as file:
        for row in replace(bench.case, limit=200).questions:
            passage = " ".join(words[draw.randrange(len(words) - _PASSAGE_WORDS) :][:_PASSAGE_WORDS])
            print(
                json.dumps({"question": row.question, "answers": row.answers, "context": passage}), file=file
            )
    return path
