"""A run and a detector of each released format still open whole. Never remake these files: add a folder."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import anchorlens


@pytest.fixture(params=sorted(path.name for path in (Path(__file__).parent / "stored").iterdir()))
def stored(request, tmp_path):
    return shutil.copytree(Path(__file__).parent / "stored" / request.param, tmp_path / "stored")


def loaded_pair(folder):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    return AutoModelForCausalLM.from_pretrained(folder / "model"), AutoTokenizer.from_pretrained(
        folder / "model"
    )


def test_a_stored_run_opens(stored):
    run = anchorlens.Run(stored / "run")
    assert run.states().shape == run.states(knocked=True).shape == (len(run.samples), 2, 16)
    assert run.findings
    assert anchorlens.report(run).path.exists()
    lab = run.lab(loaded_pair(stored))
    expected = run.scores.filter(sample=0).sort("seed", "layer")["p_clean"].to_list()
    torch.testing.assert_close(lab.scores(lab.samples[:1]).flatten().tolist(), expected, atol=1e-4, rtol=0)


def test_a_stored_detector_gives_the_scores_that_it_gave(stored):
    expected = json.loads((stored / "scores.json").read_text())
    scored = anchorlens.Detector.load(stored / "detector", *loaded_pair(stored)).score(expected)
    for name in ("p_hallucinated", "p_question_anchored"):
        np.testing.assert_allclose(
            [getattr(one, name) for one in scored], [row[name] for row in expected], atol=1e-4
        )
