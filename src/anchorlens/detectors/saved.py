"""A detector as data, and its folder of safetensors and JSON."""

import hashlib
import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from anchorlens.atomic import replacing
from anchorlens.config import PromptStyle
from anchorlens.detectors.calibration import Threshold
from anchorlens.detectors.location import FORMAT, MANIFEST, WEIGHTS, read_manifest, require_free
from anchorlens.detectors.scorers import Form, Scorer
from anchorlens.errors import UserError, explained_disk_errors
from anchorlens.records import ModelIdentity


@dataclass(frozen=True)
class Saved:
    method: str
    model: ModelIdentity
    style: PromptStyle
    settings: list[str]
    """The kinds of prompt for which its probabilities were fitted."""
    scorer: Scorer
    """Its form `pathway` gives the log-odds that a response is Q-Anchored."""
    threshold: Threshold
    card: dict[str, Any]
    trained_on: Tensor
    """Checksums of the training questions and subjects, on which it must not be measured."""
    longest_question: int

    def require_own_model(self, model: ModelIdentity) -> None:
        # Rounding to another number type can change the hash, but not what a pinned revision is.
        if model.revision and model.source == self.model.source:
            return
        for part, what in (("weights", "weights"), ("tokenizer", "tokenizer or chat template")):
            if getattr(model, part) != getattr(self.model, part):
                raise UserError(
                    f"The detector was fitted for {self.model.source}, and {model.source} differs in its "
                    f"{what}. For a fine-tuned or quantised copy, run `anchorlens calibrate` with --model."
                )

    def write(self, folder: Path) -> None:
        require_free(folder)
        scorer = self.scorer
        tensors = {name: form.weights.clone() for name, form in scorer.forms.items()}
        tensors["trained_on"] = self.trained_on
        content = save(tensors if scorer.alphas is None else tensors | {"alphas": scorer.alphas})
        # Named by content, and written first, so that the manifest never points at half a change.
        weights = WEIGHTS.replace("*", hashlib.sha256(content).hexdigest()[:12])
        manifest = {
            "tool": "anchorlens detector",
            "format": FORMAT,
            "method": self.method,
            "card": self.card,
            "model": asdict(self.model),
            "prompt": asdict(self.style),
            "settings": self.settings,
            "longest_question": self.longest_question,
            "threshold": asdict(self.threshold),
            "calibration": scorer.calibration,
            "weights": weights,
            "forms": {name: {"keys": form.keys, "bias": form.bias} for name, form in scorer.forms.items()},
        }
        with explained_disk_errors(folder):
            for name, data in ((weights, content), (MANIFEST, json.dumps(manifest, indent=1).encode())):
                with replacing(folder / name) as draft:
                    draft.write_bytes(data)
            for earlier in set(folder.glob(WEIGHTS)) - {folder / weights}:
                earlier.unlink()

    @classmethod
    def read(cls, folder: Path) -> "Saved":
        manifest = read_manifest(folder)
        try:
            tensors = load_file(folder / Path(manifest["weights"]).name)
            forms = {
                name: Form(tuple(form["keys"]), tensors[name], form["bias"])
                for name, form in manifest["forms"].items()
            }
            return cls(
                manifest["method"],
                ModelIdentity(**manifest["model"]),
                PromptStyle(**manifest["prompt"]),
                manifest["settings"],
                Scorer(forms, tensors.get("alphas"), tuple(manifest["calibration"])),
                Threshold(**manifest["threshold"]),
                manifest["card"],
                tensors["trained_on"],
                manifest["longest_question"],
            )
        except (OSError, KeyError, TypeError, SafetensorError) as error:
            raise UserError(
                f"The detector in {folder} is damaged ({error!r}). Copy or train it again."
            ) from error
