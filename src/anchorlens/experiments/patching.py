"""Put another sample's exact question tokens in, keep the response, and see whether the verdict flips."""

from itertools import cycle, islice

import numpy as np

from anchorlens.experiments.cell import Cell
from anchorlens.experiments.controls import equal_subsets
from anchorlens.experiments.findings import Findings
from anchorlens.experiments.view import View
from anchorlens.run_format import REACTS_TO_PATCHING

_DRAWS = 20


def run(view: View, findings: Findings) -> None:
    cell = view.cell
    donations = _donations(cell)
    rows = np.array(sorted(donations), dtype=int)
    patched = [
        cell.transcripts[row].patch(cell.transcripts[row].exact_question, donations[row]) for row in rows
    ]
    flips = view.flips(view.logits(cell.read("patching", patched), rows))
    findings.by_pathway("patching", flips)
    findings.test_pathways("patching", REACTS_TO_PATCHING, "Flip rate under patching, Q − A", flips)

    # The donor's exact tokens again, as its other tokens may well be the very same words.
    controls = {
        row: cell.transcripts[row].patch(other, list(islice(cycle(donations[row]), len(other))))
        for row, (_, other) in zip(cell.control_rows, equal_subsets(cell), strict=True)
        if row in donations
    }
    stage = cell.read("patching_other", list(controls.values()))
    control_flips = view.flips(view.logits(stage, np.array(list(controls), dtype=int)))
    for pathway, members in view.pathways.items():
        findings.curve("patching", f"{pathway}_control", cell.bootstrap.mean(control_flips, members))


def _donations(cell: Cell) -> dict[int, tuple[int, ...]]:
    """For each sample, the different exact tokens of a random sample from another group, if they fit."""
    exact = [transcript.ids(transcript.exact_question) for transcript in cell.transcripts]
    candidates = cell.random("donors").integers(len(exact), size=(len(exact), _DRAWS))
    donations = {}
    for row, transcript in enumerate(cell.transcripts):
        room = cell.model.context - len(transcript.tokens) + len(exact[row])
        for donor in candidates[row]:
            differs = cell.groups[donor] != cell.groups[row] and exact[donor] != exact[row]
            if exact[row] and differs and 0 < len(exact[donor]) <= room:
                donations[row] = exact[donor]
                break
    return donations
