"""Each timing has a process of its own, so that its peak memory is its own too."""

import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

from timings.table import Timing

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["transformers.models.llama.modeling_llama"])


def peak_at_exit(process: subprocess.Popen) -> float:
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    return _gigabytes(usage)


def command(*words: object) -> Timing:
    """The whole process, from its start to its exit."""
    with tempfile.TemporaryFile("w+") as errors:
        started = time.perf_counter()
        process = subprocess.Popen(list(map(str, words)), stdout=subprocess.DEVNULL, stderr=errors)
        peak = peak_at_exit(process)
        seconds = time.perf_counter() - started
        if process.returncode:
            errors.seek(0)
            sys.exit(errors.read())
    return Timing(seconds, peak)


def apart(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call it in a new process. `clock` there knows that process's peak."""
    with ProcessPoolExecutor(1, _FORKS) as pool:
        return pool.submit(function, *arguments).result()


def clock(function: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[Timing, Any]:
    started = time.perf_counter()
    result = function(*arguments, **options)
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        torch.cuda.synchronize()
        return Timing(time.perf_counter() - started, torch.cuda.max_memory_allocated() / 1e9), result
    return Timing(time.perf_counter() - started, _gigabytes(resource.getrusage(resource.RUSAGE_SELF))), result


def _gigabytes(usage: resource.struct_rusage) -> float:
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
