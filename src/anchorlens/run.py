"""A finished study, as Python sees it."""

from __future__ import annotations

import html
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from anchorlens.config import ModelOptions
from anchorlens.errors import UserError
from anchorlens.pipeline.folder import RunFolder

if TYPE_CHECKING:
    import polars as pl
    from torch import Tensor

    from anchorlens.experiments.cell import Cell
    from anchorlens.lab import Lab


@dataclass(frozen=True)
class Report(PathLike[str]):
    """The path of a report.html."""

    path: Path

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        return str(self.path)

    def _repr_html_(self) -> str:
        page = html.escape(self.path.read_text(encoding="utf-8"))
        style = "width:100%;height:40rem;border:0"
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'


class Run(PathLike[str]):
    """Opens a run's folder. Where it has several models or data sets, methods take their names."""

    def __init__(self, path: str | PathLike[str], *, models: Mapping[str, Any] | None = None) -> None:
        self.path = Path(path)
        self._folder = RunFolder(self.path)
        self._models = models or {}
        if not self._folder.record.get("cells"):
            raise UserError(f"{path} holds no finished run. Run `anchorlens study` with that --out.")
        self.record = self._folder.record
        """The content of run.json."""
        self.config = self._folder.config
        self.report = Report(self.path / "report.html")

    @cached_property
    def findings(self) -> list[str]:
        from anchorlens.reporting import findings

        return findings(self.path)

    @cached_property
    def curves(self) -> pl.DataFrame:
        return self.table("curves")

    @cached_property
    def verdicts(self) -> pl.DataFrame:
        return self.table("verdicts")

    @cached_property
    def samples(self) -> pl.DataFrame:
        return self.table("samples")

    @cached_property
    def scores(self) -> pl.DataFrame:
        return self.table("scores")

    def table(self, name: str) -> pl.DataFrame:
        """Any of the folder's tables, by its name without the extension."""
        import polars as pl

        if (path := self.path / f"{name}.parquet").exists():
            return pl.read_parquet(path, glob=False)
        if not (path := self.path / f"{name}.csv").exists():
            raise UserError(f"The run has no table {name}. Run the experiment that makes it.")
        names = {"model": pl.String, "data": pl.String}
        return pl.read_csv(path, glob=False, infer_schema_length=None, schema_overrides=names)

    def states(
        self,
        model: str | None = None,
        data: str | None = None,
        *,
        site: str | None = None,
        position: str | None = None,
        knocked: bool = False,
    ) -> Tensor:
        """[samples, layers, width], in the order of `samples`. Refusals have no knocked-out state, so NaN."""
        from anchorlens.language_model import state_name

        cell, config = self.cell(model, data), self.config
        site, position = site or config.sites[0], position or config.positions[0]
        if site not in config.sites or position not in (
            *config.positions,
            *([] if knocked else ["question"]),
        ):
            raise UserError(f"The run stored no {site} state at {position}. See --sites and --positions.")
        stored = (
            (cell.knocked if knocked else cell.responses).whole(state_name(site, position), 1).transpose(0, 1)
        )
        if not knocked:
            return stored
        states = stored.new_full((len(cell.all_transcripts), *stored.shape[1:]), float("nan"))
        states[cell.probed] = stored
        return states

    def lab(self, model: Any = None, data: str | None = None, *, device: str = "auto") -> Lab:
        """Load the model for an experiment of your own. `model` is its name, or a loaded pair."""
        from anchorlens.lab import Lab
        from anchorlens.language_model import LanguageModel

        cell = self.cell(None if isinstance(model, tuple) else model, data)
        source = model if isinstance(model, tuple) else self._models.get(cell.model.name)
        source = source if isinstance(source, tuple) else cell.model.source
        loaded = LanguageModel(source, ModelOptions(cell.model.dtype, device))
        if loaded.identity.weights != cell.model.weights:
            raise UserError(f"That model's weights are not those of the run's {cell.model.name}.")
        return Lab(cell, loaded)

    def cell(self, model: str | None = None, data: str | None = None) -> Cell:
        """The stored responses of one model to one data set."""
        from anchorlens.experiments.cell import Cell
        from anchorlens.pipeline.stages import StoredStages

        model, data = self._one("model", model), self._one("data", data)
        identity = self._folder.stored_model(model)
        assert identity is not None
        stages = StoredStages(
            self._folder.cell_folder(model, data), str(self.path), self.config.shard_size, None
        )
        graded = self.samples.filter(model=model, data=data).select("correct", "refused").rows()
        return Cell(identity, self._folder.questions(model, data), self.config, stages, graded)

    def _one(self, kind: str, name: str | None) -> str:
        known = list(dict.fromkeys(cell[kind] for cell in self.record["cells"]))
        found = [full for full in known if name in (None, full, full.rpartition("/")[2])]
        if len(found) != 1:
            raise UserError(f"Choose one {kind} of this run with {kind}=: {', '.join(known)}.")
        return found[0]

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    def __str__(self) -> str:
        return "\n".join([*self.findings, "", f"Report: {self.report}"])

    def _repr_html_(self) -> str:
        return self.report._repr_html_()
