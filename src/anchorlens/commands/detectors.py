"""The `train`, `calibrate`, `evaluate`, `score`, `ask` and `serve` commands."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from anchorlens import config as settings
from anchorlens.commands.arguments import PathName, load_sets, resolve_grader, several_sources
from anchorlens.commands.rows import Rows, with_columns
from anchorlens.config import ModelOptions, PromptStyle
from anchorlens.detectors.location import find_detector, require_free
from anchorlens.errors import UserError, explained_disk_errors
from anchorlens.records import Question, QuestionSet, Skipped
from anchorlens.run import Run
from anchorlens.sources import Source, check_output, load_questions, questions_from_rows, read_rows
from anchorlens.text.grading import Grader

if TYPE_CHECKING:
    from anchorlens.detector import Detector

log = logging.getLogger(__name__)

_SCORE_COLUMNS = (
    *("response", "p_hallucinated", "flagged", "p_question_anchored"),
    *("exact_answer", "riskiest_sentence", "valid", "note"),
)


def train(
    model: Any,
    data: Any,
    *,
    method: str = "auto",
    limit: int | None = None,
    max_error: float | None = None,
    own_style_only: bool = False,
    shots: int = PromptStyle.shots,
    prompt: PathName | None = None,
    plain: bool = False,
    max_new_tokens: int | None = None,
    columns: Mapping[str, str] | None = None,
    grader: Grader | str | None = None,
    ray: str | None = None,
    seed: int = 0,
    out: PathName | None = None,
    **hardware: Any,
) -> Detector:
    """Fit a detector on questions with golds, on responses with `correct`, or on a study's run."""
    [method] = settings.choose("--method", [method], settings.METHODS)
    _check_max_error(max_error)
    settings.require_at_least("--seed", seed, 0)
    style = PromptStyle(shots, settings.read_wording(prompt), plain, max_new_tokens)
    options, name = ModelOptions(**hardware), settings.model_name(model)
    grade, _ = resolve_grader(grader)
    folder = _free_folder(out)
    given = several_sources(data)
    runs = [Run(source) for source in given if _is_run(source)]
    files = [source for source in given if not _is_run(source)]
    sources: list[Any] = load_sets(files, limit, seed, columns) if files else []
    if runs and limit is not None:
        raise UserError("A run is used whole, so --limit does not apply. Give its question file instead.")
    if runs and style == PromptStyle():
        style = runs[0].config.style
    sources += [run.cell(name, entry["name"]) for run in runs for entry in run.record["data"]]

    from anchorlens.detector import Detector
    from anchorlens.pipeline.detectors import train_detector
    from anchorlens.pipeline.starting import started

    with started(model, options, ray) as workers, explained_disk_errors(folder or "the temporary folder"):
        saved = train_detector(
            workers,
            sources,
            method,
            style,
            grade,
            seed=seed,
            mixed=not own_style_only,
            max_error=max_error,
            out=folder,
        )
    return Detector(saved, model if isinstance(model, tuple) else None, options)


def calibrate(
    detector: PathName | Detector,
    source: Source,
    *,
    model: Any = None,
    max_error: float | None = None,
    shots: int | None = None,
    prompt: PathName | None = None,
    limit: int | None = None,
    seed: int = 0,
    columns: Mapping[str, str] | None = None,
    grader: Grader | str | None = None,
    out: PathName | None = None,
    **hardware: Any,
) -> Detector:
    """Refit the probabilities and the threshold on your own rows, for your prompt or copy of the model."""
    _check_max_error(max_error)
    folder, wording, (grade, _) = _free_folder(out), settings.read_wording(prompt), resolve_grader(grader)
    settings.require_at_least("--limit", limit, 1)
    [whole] = load_sets([source], None, seed, columns)
    opened = _opened(detector, model, hardware)
    style = opened.saved.style
    style = replace(style, shots=style.shots if shots is None else shots, wording=wording or style.wording)

    from anchorlens.detector import Detector
    from anchorlens.pipeline.detectors import calibrate_detector, unseen
    from anchorlens.pipeline.workers import LocalWorker

    if (data := unseen(opened.saved, whole, limit, seed)) is None:
        raise UserError(
            f"The detector was trained on all of {whole.name}'s questions or subjects, and would come out "
            "too sure of itself. Calibrate on other questions."
        )
    saved = calibrate_detector(LocalWorker(opened.model), opened.saved, data, style, grade, max_error)
    if folder:
        saved.write(folder)
    return Detector(saved, opened.model, opened.options)


def evaluate(
    detector: PathName | Detector,
    data: Any,
    *,
    model: Any = None,
    limit: int | None = None,
    seed: int = 0,
    columns: Mapping[str, str] | None = None,
    grader: Grader | str | None = None,
    **hardware: Any,
) -> Rows:
    """One row of measured quality for each data set."""
    grade, _ = resolve_grader(grader)
    settings.require_at_least("--limit", limit, 1)
    sets = load_sets(data, None, seed, columns)
    opened = _opened(detector, model, hardware)

    from anchorlens.pipeline.detectors import evaluate_detector, unseen
    from anchorlens.pipeline.workers import LocalWorker

    worker = LocalWorker(opened.assessor.model)
    rows = Rows()
    for whole in sets:
        new = unseen(opened.saved, whole, limit, seed)
        if new is None:
            log.warning(
                "%s is all training data, so these figures flatter. The card has held-out ones.", whole.name
            )
        questions = new or load_questions(whole, limit=limit, seed=seed)
        rows.append(evaluate_detector(worker, opened.saved, questions, grade) | {"in_sample": new is None})
    return rows


def score(
    detector: PathName | Detector,
    source: Source,
    out: PathName | None = None,
    *,
    model: Any = None,
    columns: Mapping[str, str] | None = None,
    ray: str | None = None,
    **hardware: Any,
) -> Rows:
    """The input's rows with their scores. A row without a response gets the model's greedy one."""
    check_output(None if out is None else Path(out))
    rows = read_rows(source, columns=columns)
    entries = [
        replace(entry, response=entry.response or None) if isinstance(entry, Question) else entry
        for entry in questions_from_rows(rows, columns=columns, need_gold=False)
    ]
    questions = QuestionSet("rows", tuple(entry for entry in entries if isinstance(entry, Question)))
    opened = _opened(detector, model, hardware)

    from anchorlens.pipeline.detectors import assess
    from anchorlens.pipeline.starting import started

    with started(opened.source if ray else opened.model, opened.options, ray) as workers:
        opened.saved.require_own_model(workers.identity)
        assessed = iter(assess(workers, opened.saved, questions))
    outcomes = [entry if isinstance(entry, Skipped) else next(assessed) for entry in entries]
    added = [
        {name: row.get(name) if name == "response" else None for name in _SCORE_COLUMNS}
        | {"note": outcome.reason}
        if isinstance(outcome, Skipped)
        else {name: getattr(outcome, name) for name in _SCORE_COLUMNS}
        for row, outcome in zip(rows, outcomes, strict=True)
    ]
    for row, entry, new in zip(rows, entries, added, strict=True):
        if isinstance(entry, Question) and entry.response is not None:
            new["response"] = row.get("response", entry.response)
    for note, count in Counter(new["note"] for new in added if new["valid"] is False).items():
        log.warning("%d score(s) are not valid, and are flagged. %s", count, note)
    return with_columns(rows, [outcome for outcome in outcomes if isinstance(outcome, Skipped)], added, out)


def ask(detector: PathName | Detector, question: Any, *, model: Any = None, **hardware: Any) -> Any:
    """Answer a question, or several, and say how likely each answer is to be wrong."""
    return _opened(detector, model, hardware).ask(question)


def serve(
    detector: PathName | Detector,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    api_key: str | None = None,
    refuse: bool = False,
    max_queue: int = 256,
    log_questions: bool = False,
    model: Any = None,
    **hardware: Any,
) -> None:
    """Answer OpenAI-style requests, each with its score, until SIGTERM or Ctrl-C."""
    from anchorlens.server.listening import listening_socket
    from anchorlens.server.options import ServerOptions

    options = ServerOptions.checked(host, api_key, refuse, max_queue, log_questions)
    with listening_socket(host, port) as socket:
        opened = _opened(detector, model, hardware)

        from anchorlens.server.app import run_server

        run_server(opened.assessor, options, socket)


def _opened(detector: Any, model: Any, hardware: Mapping[str, Any]) -> Detector:
    options = ModelOptions(**hardware)
    folder = find_detector(detector) if isinstance(detector, str | PathLike) else None

    from anchorlens.detector import Detector
    from anchorlens.detectors.saved import Saved

    if folder:
        return Detector(Saved.read(folder), model, options)
    return (
        detector
        if model is None and not hardware
        else Detector(detector.saved, model or detector.source, options)
    )


def _is_run(source: Any) -> bool:
    return isinstance(source, str | PathLike) and Path(source, "run.json").exists()


def _free_folder(out: PathName | None) -> Path | None:
    if out is not None:
        require_free(Path(out))
    return None if out is None else Path(out)


def _check_max_error(max_error: float | None) -> None:
    if max_error is not None and not 0 < max_error < 1:
        raise UserError(f"--max-error is a share between 0 and 1, such as 0.1, not {max_error}.")
