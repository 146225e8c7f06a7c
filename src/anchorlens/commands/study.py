"""The `study` and `report` commands."""

from __future__ import annotations

import hashlib
import inspect
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from anchorlens import config as settings
from anchorlens.commands.arguments import PathName, as_options, load_sets, resolve_grader, several_sources
from anchorlens.config import ModelOptions, Names, PromptStyle, StudyConfig
from anchorlens.errors import UserError, explained_disk_errors
from anchorlens.pipeline.folder import RunFolder, data_hash, slug
from anchorlens.records import ModelIdentity
from anchorlens.run import Report, Run
from anchorlens.text.grading import Grader


def study(
    model: Any = None,
    data: Any = None,
    *,
    limit: int | None = None,
    experiments: Names = settings.DEFAULT_EXPERIMENTS,
    shots: int = PromptStyle.shots,
    prompt: PathName | None = None,
    plain: bool = False,
    max_new_tokens: int | None = None,
    sites: Names = StudyConfig.sites,
    positions: Names = StudyConfig.positions,
    knockout: str = StudyConfig.knockout,
    control_samples: int = StudyConfig.control_samples,
    saliency_samples: int = StudyConfig.saliency_samples,
    shard_size: int = StudyConfig.shard_size,
    columns: Mapping[str, str] | None = None,
    grader: Grader | str | None = None,
    dtype: str = "auto",
    device: str = "auto",
    trust_remote_code: bool = False,
    ray: str | None = None,
    gpus_per_worker: int = 1,
    seed: int = 0,
    out: PathName | None = None,
) -> Run:
    """Run the pathway study on every pair of a model and a question set, and write the report.

    `model` is a Hub id, a folder, a loaded `(model, tokenizer)`, or a list of those. `data` is a name, a
    file, a list of dicts, a data frame, or a list of those. Calling it again with the same `out` goes on
    where it stopped, and adds any further `experiments`.
    """
    arguments = dict(locals())
    grade, grader_name = resolve_grader(grader)
    config = StudyConfig(
        style=PromptStyle(shots, settings.read_wording(prompt), plain, max_new_tokens),
        seed=seed,
        sites=settings.choose("--sites", sites, settings.SITES),
        positions=settings.choose("--positions", positions, settings.POSITIONS),
        knockout=knockout,
        grader=grader_name,
        control_samples=control_samples,
        saliency_samples=saliency_samples,
        shard_size=shard_size,
    )
    options = ModelOptions(dtype, device, trust_remote_code, gpus_per_worker)
    chosen = settings.choose_experiments(experiments)
    if data is None:
        data, limit = settings.DEFAULT_DATA, settings.FIRST_RUN_QUESTIONS if limit is None else limit
    sets = load_sets(data, limit, seed, columns)
    sources = _named_models(model)
    if out is None:
        study_key = repr((list(sources), list(map(data_hash, sets)), config, dtype))
        out = Path(
            "runs", f"{slug(next(iter(sources)))}-{hashlib.sha256(study_key.encode()).hexdigest()[:8]}"
        )
    with explained_disk_errors(out):
        folder = RunFolder(Path(out))
        folder.require_same_study(config, list(sources), sets)

        from anchorlens.engine.loading import find_checkpoint
        from anchorlens.pipeline.starting import started
        from anchorlens.pipeline.study import Plan, run_study

        def start(source: Any, stored: ModelIdentity | None) -> Any:
            if stored is None or isinstance(source, tuple):
                return started(source, options, ray)
            # Go on with the revision and number type that the run began with.
            pinned = source if "@" in str(source) else stored.source
            return started(pinned, replace(options, dtype=stored.dtype) if dtype == "auto" else options, ray)

        def command(run_experiments: Sequence[str]) -> str:
            named = [s if isinstance(s, str | PathLike) else "YOUR_ROWS.jsonl" for s in several_sources(data)]
            models = [fspath(s) if isinstance(s, str | PathLike) else name for name, s in sources.items()]
            given = {"model": models, "data": named, "limit": limit, "grader": grader_name}
            chosen = {
                "experiments": list(run_experiments),
                "sites": config.sites,
                "positions": config.positions,
            }
            return _command_line(arguments | given | chosen)

        # A misspelt second model should not come to light hours later.
        for source in list(sources.values())[1:]:
            if not isinstance(source, tuple):
                find_checkpoint(source, options)
        starters: dict[str, Any] = {name: partial(start, source) for name, source in sources.items()}
        run_study(Plan(starters, sets, config, chosen, grade, command), folder)
    return Run(out, models=sources)


def report(runs: PathName | Run | Sequence[PathName | Run], out: PathName | None = None) -> Report:
    """Draw a run again, or several side by side. Loads no model."""
    from anchorlens.reporting import write_report

    folders = [Path(run) for run in ([runs] if isinstance(runs, str | PathLike) else runs)]
    return Report(write_report(folders, Path(out or (folders[0] if len(folders) == 1 else "report"))))


def _named_models(model: Any) -> dict[str, Any]:
    is_pair = isinstance(model, tuple) and len(model) == 2 and hasattr(model[0], "config")
    given = list(model) if isinstance(model, list | tuple) and not is_pair else [model]
    given = [settings.DEFAULT_MODEL if source is None else source for source in given or [None]]
    named = {settings.model_name(source): source for source in given}
    if len(named) < len(given):
        raise UserError("Two of the models have one name. Study them apart, and join the runs with `report`.")
    return named


def _command_line(arguments: Mapping[str, Any]) -> str:
    parameters = inspect.signature(study).parameters
    changed = {name: arguments[name] for name, one in parameters.items() if arguments[name] != one.default}
    return shlex.join(["anchorlens", "study", *(word for pair in as_options(changed) for word in pair)])
