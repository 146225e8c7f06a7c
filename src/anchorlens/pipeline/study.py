"""Runs every experiment on every pair of a model and a question set."""

import logging
import shutil
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, replace
from functools import partial
from importlib.metadata import version
from typing import Any

import torch

from anchorlens.config import PromptStyle, StudyConfig, choose_experiments
from anchorlens.errors import TooFewSamples, UserError
from anchorlens.experiments import EXPERIMENTS, detectors
from anchorlens.experiments.cell import Cell
from anchorlens.experiments.findings import Findings, Row
from anchorlens.experiments.view import View
from anchorlens.language_model import LanguageModel
from anchorlens.pipeline.folder import RunFolder, config_json, data_hash
from anchorlens.pipeline.stages import StoredStages
from anchorlens.pipeline.tables import ParquetTables, write_csv_tables
from anchorlens.pipeline.workers import Workers, each
from anchorlens.records import ModelIdentity, QuestionSet, Skipped
from anchorlens.reporting import write_report
from anchorlens.run_format import RUN_FORMAT
from anchorlens.text.grading import Grader

log = logging.getLogger(__name__)

_PACKAGES = ("anchorlens", "torch", "transformers", "tokenizers", "numpy")


@dataclass(frozen=True)
class Plan:
    models: dict[str, Callable[[ModelIdentity | None], AbstractContextManager[Workers]]]
    """For each model's name, what starts it, given what an earlier attempt recorded of it."""
    data: Sequence[QuestionSet]
    config: StudyConfig
    experiments: tuple[str, ...]
    grader: Grader
    command: Callable[[Sequence[str]], str]
    """The command line that repeats the study with some experiments."""


def run_study(plan: Plan, folder: RunFolder) -> None:
    with folder.locked():
        folder.require_same_study(plan.config, list(plan.models), plan.data)
        folder.record = folder.record or _new_record(plan)
        # A folder keeps showing all that was ever run in it.
        experiments = choose_experiments([*folder.record["config"]["experiments"], *plan.experiments])
        study = _Study(replace(plan, experiments=experiments), folder)
        for name, start in plan.models.items():
            with start(folder.stored_model(name)) as workers:
                study.run_model(workers)
        study.finish()


def _new_record(plan: Plan) -> dict[str, Any]:
    data = [
        {
            "name": questions.name,
            "hash": data_hash(questions),
            "questions": len(questions.questions),
            "skipped": [asdict(row) for row in questions.skipped],
            "notes": list(questions.notes),
        }
        for questions in plan.data
    ]
    return {
        "tool": "anchorlens",
        "format": RUN_FORMAT,
        "config": config_json(plan.config) | {"models": list(plan.models), "experiments": []},
        "command": plan.command(plan.experiments),
        "packages": {name: version(name) for name in _PACKAGES},
        "models": [],
        "data": data,
        "cells": [],
        "stages": [],
    }


class _Study:
    def __init__(self, plan: Plan, folder: RunFolder) -> None:
        self._plan, self._folder = plan, folder
        self._scratch = folder.path / "store" / "scratch"
        self._parquet = ParquetTables(folder.path, self._scratch)
        self._tables: dict[str, list[Row]] = defaultdict(list)
        self._cells: list[Row] = []
        self._stages: list[Row] = []

    def run_model(self, workers: Workers) -> None:
        plan, folder, model = self._plan, self._folder, workers.identity
        folder.add_model(model)
        fitting = [fitting_questions(workers, data, plan.config.style) for data in plan.data]
        self._require_disk(model)
        folder.save()
        probed, stores = [], {}
        for data, given in zip(fitting, plan.data, strict=True):
            folder.save_questions(model.name, data)
            title = f"{model.name.rpartition('/')[2]}, {data.name}"
            place = folder.cell_folder(model.name, data.name)
            stores[data.name] = StoredStages(place, title, plan.config.shard_size, workers)
            cell = Cell(model, data, plan.config, stores[data.name], plan.grader)
            too_long = data.skipped[len(given.skipped) :]
            self._run_cell(cell, title, [f"Row {row.row} was left out: it {row.reason}." for row in too_long])
            if "detectors" in plan.experiments and not self._cells[-1]["problem"]:
                probed.append(cell)
        for table, row in detectors.run(probed) if probed else ():
            self._tables[table].append(row)
        self._stages += [
            {"model": model.name, "data": data, "stage": name}
            | {cost: round(sum(getattr(one, cost) for one in receipts), 3) for cost in ("seconds", "tokens")}
            for data, store in stores.items()
            for name, receipts in store.receipts.items()
        ]

    def _run_cell(self, cell: Cell, title: str, notes: list[str]) -> None:
        best_layers, problem = [], None
        try:
            for site, position in cell.config.views:
                view = View(cell, site, position)
                findings = Findings(view)
                for name in self._plan.experiments:
                    if name in EXPERIMENTS:
                        EXPERIMENTS[name].run(view, findings)
                for table, rows in findings.tables().items():
                    self._tables[table] += rows
                self._parquet.add_scores(view)
                best_layers.append(view.usual_best_layer)
                notes += findings.notes
        except TooFewSamples as error:
            problem = str(error)
            log.warning(
                "%s: no probe was fitted. %s The responses are kept in samples.parquet.", title, problem
            )
        self._parquet.add_samples(cell)
        self._cells.append(
            {
                "model": cell.model.name,
                "data": cell.data.name,
                "questions": len(cell.all_transcripts),
                "correct": int(cell.correct.sum()),
                "hallucinated": int((~cell.correct).sum()),
                "refused": int(cell.all_refused.sum()),
                "cut_off": sum(transcript.cut_off for transcript in cell.all_transcripts),
                "best_layer": next(iter(best_layers), None),
                "problem": problem,
                "notes": list(dict.fromkeys(notes)),
            }
        )

    def finish(self) -> None:
        folder, experiments = self._folder, self._plan.experiments
        self._parquet.write("samples")
        self._parquet.write("scores")
        shutil.rmtree(self._scratch)
        write_csv_tables(folder.path, self._tables)
        folder.record["config"]["experiments"] = list(experiments)
        folder.record |= {
            "cells": self._cells,
            "stages": self._stages,
            "command": self._plan.command(experiments),
        }
        folder.save()
        write_report([folder.path], folder.path)

    def _require_disk(self, model: ModelIdentity) -> None:
        plan, config = self._plan, self._plan.config
        experiments = [EXPERIMENTS[name] for name in plan.experiments if name in EXPERIMENTS]
        vectors = 0
        for data in plan.data:
            count = len(data.questions)
            controls = min(count, config.control_samples)
            stored = sum(run.full_passes * count + run.control_passes * controls for run in experiments)
            vectors += stored * len(config.views) + count * len(config.sites)
            if "detectors" in plan.experiments:
                vectors += count * len(detectors.all_keys(model.layers)) // model.layers
        need = vectors * model.layers * model.width * getattr(torch, model.dtype).itemsize
        own = self._folder.cell_folder(model.name, plan.data[0].name).parent
        there = sum(path.stat().st_size for path in own.rglob("*.safetensors"))
        free = shutil.disk_usage(self._folder.path).free
        sizes = f"about {need / 1e9:.2f} GB of disk ({there / 1e9:.2f} GB stored, {free / 1e9:.2f} GB free)"
        if need - there > free:
            raise UserError(
                f"The states of {model.name} need {sizes}. Free some, use --limit, or choose another --out."
            )
        log.info("%s runs on %s in %s. Its states need %s.", model.name, model.device, model.dtype, sizes)


def fitting_questions(workers: Workers, data: QuestionSet, style: PromptStyle) -> QuestionSet:
    """Leave out, by name, the rows that are too long for the model. None is ever cut."""
    reasons = each(
        workers, partial(LanguageModel.too_long, style=style), data.questions, 4096, lambda _: None
    )
    judged = list(zip(data.questions, reasons, strict=True))
    skipped = [Skipped(question.row, reason) for question, reason in judged if reason]
    if not skipped:
        return data
    rows = ", ".join(str(row.row) for row in skipped[:50]) + (", …" if len(skipped) > 50 else "")
    message = (
        f"{data.name}: {len(skipped)} row(s) are too long for {workers.identity.name}: row {rows} "
        f"(the first {skipped[0].reason}). Shorten them, use fewer --shots, or choose another model."
    )
    if len(skipped) == len(judged):
        raise UserError(message)
    log.warning("%s They are left out.", message)
    kept = tuple(question for question, reason in judged if not reason)
    return replace(data, questions=kept, skipped=(*data.skipped, *skipped))
