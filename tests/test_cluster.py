"""A local Ray cluster gives what one process gives."""

import threading
import time
from contextlib import suppress

import numpy as np
import psutil
import pytest
import ray
from conftest import judged_rows
from polars.testing import assert_frame_equal
from test_study import study

import anchorlens
from anchorlens.errors import UserError
from anchorlens.pipeline.cluster import worker_resources


@pytest.fixture(scope="module")
def cluster():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        ray.init("local", num_cpus=2, num_gpus=0, include_dashboard=False, _node_ip_address="127.0.0.1")
        yield "auto"
        ray.shutdown()


def kill_a_busy_worker(folder, killed):
    deadline = time.monotonic() + 200
    while not killed and time.monotonic() < deadline:
        ours = psutil.Process().children(recursive=True) if any(folder.rglob("*.safetensors")) else ()
        for process in ours:
            with suppress(psutil.Error):
                if "".join(process.cmdline()).endswith("_run"):
                    process.kill()
                    return killed.append(process)
        time.sleep(0.01)


def test_a_study_is_the_same_even_if_a_worker_is_killed(cluster, workshop, tmp_path, undrawn):
    options = {"experiments": "pathways,idk,saliency", "shard_size": 20}
    alone, killed = study(workshop, tmp_path / "alone", **options), []
    killer = threading.Thread(target=kill_a_busy_worker, args=(tmp_path / "spread", killed), daemon=True)
    killer.start()
    spread = study(workshop, tmp_path / "spread", ray=cluster, **options)
    assert killed
    for name in ("samples", "scores", "curves", "verdicts"):
        assert_frame_equal(spread.table(name), alone.table(name), abs_tol=1e-4)


def test_train_and_score_are_the_same(cluster, workshop):
    rows = judged_rows(100)
    scores = []
    for address in (None, cluster):
        detector = anchorlens.train(workshop / "model", rows, shots=0, dtype="float32", ray=address)
        scores.append([row["p_hallucinated"] for row in anchorlens.score(detector, rows, ray=address)])
    np.testing.assert_allclose(*scores, atol=1e-4)


def test_a_workers_mistake_comes_back_as_a_message(cluster, workshop, tmp_path):
    with pytest.raises(UserError, match="It needs config"):
        anchorlens.study(workshop, judged_rows(5), ray=cluster, out=tmp_path)


@pytest.mark.parametrize(
    ("nodes", "gpus_each", "device", "expected"),
    [
        ([{"CPU": 2}], 1, "auto", ({"num_cpus": 1}, 2)),
        ([{"CPU": 16}, {"CPU": 32}, {}], 1, "auto", ({"num_cpus": 8}, 6)),
        (
            [{"CPU": 8}, {"CPU": 64, "GPU": 8}, {"CPU": 64, "GPU": 3}],
            2,
            "auto",
            ({"num_gpus": 2, "num_cpus": 1}, 5),
        ),
        ([{"CPU": 8, "GPU": 1}], 1, "cpu", ({"num_cpus": 4}, 2)),
    ],
)
def test_one_copy_for_each_gpu_or_group_of_gpus(nodes, gpus_each, device, expected):
    assert worker_resources(nodes, gpus_each, device) == expected
