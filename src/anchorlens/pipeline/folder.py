"""A run's folder and its run.json: whose it is, and whether a study may go on in it."""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from anchorlens.atomic import DRAFTS, replacing
from anchorlens.config import PromptStyle, StudyConfig
from anchorlens.errors import UserError
from anchorlens.records import ModelIdentity, Question, QuestionSet
from anchorlens.run_record import read_record

_LOCK = ".lock"
_HARMLESS = (_LOCK, ".DS_Store", "Thumbs.db", DRAFTS)
_REMEDY = "Name a new folder with --out."
_MUST_MATCH = ("weights", "tokenizer", "dtype")


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.record: dict[str, Any] = self._read_record()

    def _read_record(self) -> dict[str, Any]:
        if self.path.exists() and not self.path.is_dir():
            raise UserError(f"{self.path} is a file, and a run needs a folder. {_REMEDY}")
        # Listed first: a study that is just starting here writes run.json before anything else.
        names = list(self.path.iterdir()) if self.path.exists() else []
        if record := read_record(self.path):
            return record
        if own := [name for name in names if not any(map(name.match, _HARMLESS))]:
            raise UserError(
                f"{self.path} holds files that are not an anchorlens run ({own[0].name}). {_REMEDY}"
            )
        return {}

    @contextmanager
    def locked(self) -> Iterator[None]:
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / _LOCK).acquire(blocking=False)
        except Timeout:
            raise UserError(
                f"Another study is running in {self.path}. Wait for it, or use another --out."
            ) from None
        with lock:
            self.record = self._read_record()
            for draft in [*self.path.glob(DRAFTS), *self.path.glob(f"[fs]*/**/{DRAFTS}")]:
                draft.unlink()
            yield

    def require_same_study(
        self, config: StudyConfig, models: Sequence[str], data: Sequence[QuestionSet]
    ) -> None:
        if not self.record:
            return
        stored = self.record["config"] | {
            "models": sorted(self.record["config"]["models"]),
            "questions": {entry["name"]: entry["hash"] for entry in self.record["data"]},
        }
        wanted = config_json(config) | {
            "models": sorted(models),
            "questions": {questions.name: data_hash(questions) for questions in data},
        }
        self._require_equal(stored, wanted, "")

    def stored_model(self, name: str) -> ModelIdentity | None:
        entries = self.record.get("models", [])
        return next((ModelIdentity(**entry) for entry in entries if entry["name"] == name), None)

    def add_model(self, model: ModelIdentity) -> None:
        if stored := self.stored_model(model.name):
            wanted = {name: getattr(model, name) for name in _MUST_MATCH}
            self._require_equal(asdict(stored), wanted, f"{model.name}'s ")
        else:
            self.record["models"].append(asdict(model))

    def save(self) -> None:
        with replacing(self.path / "run.json") as draft:
            draft.write_text(json.dumps(self.record, indent=1) + "\n")

    @property
    def config(self) -> StudyConfig:
        stored = self.record["config"]
        style = PromptStyle(**{name: stored[name] for name in PromptStyle.__dataclass_fields__})
        own = {name: stored[name] for name in StudyConfig.__dataclass_fields__ if name != "style"}
        return StudyConfig(style, **_with_tuples(own))

    def cell_folder(self, model: str, data: str) -> Path:
        """By number, as names can collide or be no file names."""
        models, sets = self.record["config"]["models"], [entry["name"] for entry in self.record["data"]]
        return (
            self.path / "store" / f"{models.index(model)}-{slug(model)}" / f"{sets.index(data)}-{slug(data)}"
        )

    def save_questions(self, model: str, data: QuestionSet) -> None:
        with replacing(self.cell_folder(model, data.name) / "questions.json") as draft:
            draft.write_text(json.dumps([_filled(question) for question in data.questions]))

    def questions(self, model: str, data: str) -> QuestionSet:
        rows = json.loads((self.cell_folder(model, data) / "questions.json").read_bytes())
        return QuestionSet(data, tuple(Question(**_with_tuples(row)) for row in rows))

    def _require_equal(self, stored: dict[str, Any], wanted: dict[str, Any], whose: str) -> None:
        for name, value in wanted.items():
            if stored.get(name) != value:
                raise UserError(
                    f"{self.path} holds another configuration's run ({whose}{name}: {stored.get(name)} "
                    f"there, {value} now). Repeat that run's command to go on with it. {_REMEDY}"
                )


def config_json(config: StudyConfig) -> dict[str, Any]:
    flat = asdict(config)
    return json.loads(json.dumps(flat.pop("style") | flat))


def data_hash(data: QuestionSet, *more: str) -> str:
    digest = hashlib.sha256(" ".join(more).encode())
    for question in data.questions:
        digest.update(json.dumps(_filled(question), sort_keys=True).encode())
    return digest.hexdigest()[:16]


def _with_tuples(stored: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in stored.items()}


def _filled(question: Question) -> dict[str, Any]:
    return {name: value for name, value in vars(question).items() if value is not None}


def slug(name: str) -> str:
    return re.sub(r"[^a-z0-9.]+", "-", name.rstrip("/").rpartition("/")[2].lower()).strip("-.")[:40]
