"""Run the response with the question taken out of its turn."""

import numpy as np

from anchorlens.experiments.findings import Findings
from anchorlens.experiments.view import View
from anchorlens.run_format import NEEDS_NO_QUESTION


def run(view: View, findings: Findings) -> None:
    cell = view.cell
    alone = [transcript.patch(transcript.question, ()) for transcript in cell.transcripts]
    change = view.delta_p(view.logits(cell.read("answer_only", alone)))
    findings.by_pathway("answer_only", change)
    findings.test_pathways(
        "answer_only", NEEDS_NO_QUESTION, "|ΔP| with the response alone, Q − A", np.abs(change)
    )
