"""Every choice that shapes a result. Saved with runs and detectors, and checked before any model loads."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from anchorlens.errors import UserError

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
DEFAULT_DATA = "builtin"
FIRST_RUN_QUESTIONS = 600

SITES = ("mlp", "attention", "residual")
POSITIONS = ("exact_answer", "before_answer", "last_token")
DTYPES = ("auto", "float32", "bfloat16", "float16")
KNOCKOUTS = ("before_softmax", "after_softmax")
MOST_SHOTS = 8

DEFAULT_EXPERIMENTS = ("pathways", "idk", "popularity", "controls")
ALL_EXPERIMENTS = (*DEFAULT_EXPERIMENTS, "saliency", "patching", "answer_only", "awareness")
EXPERIMENTS = (*ALL_EXPERIMENTS, "detectors")

METHODS = (
    *("auto", "thorough", "probe", "probe_plain"),
    *("mop", "mop_random_gate", "mop_shared_experts", "reweight", "reweight_constant_gate"),
    *("logprob", "logprob_mean", "logprob_min", "entropy", "p_true"),
)

Names = str | Iterable[str]
"""Several names, or one string with commas between them."""


@dataclass(frozen=True)
class PromptStyle:
    shots: int = 3
    wording: str | None = None
    """The user's own instruction or, if it holds `{question}`, the wording of each question's turn."""
    plain: bool = False
    max_new_tokens: int | None = None
    may_decline: bool = False
    sentences: bool = False

    def __post_init__(self) -> None:
        if not 0 <= self.shots <= MOST_SHOTS:
            raise UserError(f"--shots must be from 0 to {MOST_SHOTS}, not {self.shots}.")
        require_at_least("--max-new-tokens", self.max_new_tokens, 1)


@dataclass(frozen=True)
class ModelOptions:
    dtype: str = "auto"
    device: str = "auto"
    trust_remote_code: bool = False
    gpus_per_worker: int = 1

    def __post_init__(self) -> None:
        if self.dtype not in DTYPES:
            raise UserError(f"--dtype does not know {self.dtype!r}. Choose from: {', '.join(DTYPES)}.")
        require_at_least("--gpus-per-worker", self.gpus_per_worker, 1)


@dataclass(frozen=True)
class StudyConfig:
    """Two studies with the same models, questions and `StudyConfig` can share a folder."""

    style: PromptStyle = field(default_factory=PromptStyle)
    seed: int = 0
    sites: tuple[str, ...] = SITES[:1]
    positions: tuple[str, ...] = POSITIONS[:1]
    knockout: str = KNOCKOUTS[0]
    grader: str | None = None
    control_samples: int = 400
    saliency_samples: int = 200
    shard_size: int = 512

    def __post_init__(self) -> None:
        choose("--knockout", self.knockout, KNOCKOUTS)
        require_at_least("--seed", self.seed, 0)
        require_at_least("--control-samples", self.control_samples, 1)
        require_at_least("--saliency-samples", self.saliency_samples, 1)
        require_at_least("--shard-size", self.shard_size, 1)

    @property
    def views(self) -> list[tuple[str, str]]:
        """Each site and position that gets probes. The first is the primary one."""
        return [(site, position) for site in self.sites for position in self.positions]


def choose(option: str, names: Names, known: Collection[str]) -> tuple[str, ...]:
    listed = names.split(",") if isinstance(names, str) else names
    chosen = tuple(dict.fromkeys(name.strip().lower() for name in listed if name.strip()))
    unknown = [name for name in chosen if name not in known]
    if unknown or not chosen:
        raise UserError(f"{option} does not know {(unknown or [''])[0]!r}. Choose from: {', '.join(known)}.")
    return chosen


def choose_experiments(names: Names) -> tuple[str, ...]:
    """In the order in which they run, with `pathways`, on which the others rest."""
    chosen = {"pathways", *choose("--experiments", names, (*EXPERIMENTS, "all"))}
    if "all" in chosen:
        chosen.update(ALL_EXPERIMENTS)
    return tuple(name for name in EXPERIMENTS if name in chosen)


def model_name(source: Any) -> str:
    """What a model is called in tables: its Hub id or its folder."""
    if isinstance(source, tuple) and len(source) == 2:
        return source[0].config.name_or_path or type(source[0]).__name__
    if not isinstance(source, str | PathLike):
        raise UserError("Give a model as a Hub id, a folder, or the pair (model, tokenizer).")
    name = fspath(source)
    return str(Path(name).resolve()) if Path(name).exists() else name.partition("@")[0]


def require_at_least(option: str, value: int | None, least: int) -> None:
    if value is not None and value < least:
        raise UserError(f"{option} must be at least {least}, not {value}.")


def read_wording(path: str | PathLike[str] | None) -> str | None:
    if path is None:
        return None
    try:
        wording = Path(path).read_text(encoding="utf-8-sig").strip()
    except (OSError, UnicodeDecodeError) as error:
        raise UserError(f"--prompt needs a UTF-8 text file, and {path} is not one: {error}") from error
    if not wording:
        raise UserError(
            f"The prompt file {path} is empty. Write an instruction, or a text with {{question}}."
        )
    return wording
