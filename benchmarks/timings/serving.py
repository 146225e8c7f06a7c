"""The rows for the server, on loopback. The messages spell out the detector's prompt for both servers."""

import asyncio
import csv
import random
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import harness
import httpx

from timings.bench import Bench, Case
from timings.processes import apart, peak_at_exit
from timings.table import Row, Timing

_PORT = 8731
_CHAT = "/v1/chat/completions"
_WARMING, _ALONE, _TOGETHER, _CLIENTS, _SCORED = 3, 10, 128, 32, 256
# The fastest on a CPU of those tried: no batching, and blocks of 16 or 32 with 128 or 512 tokens a batch.
_CPU_BATCHING = ["--cb-block-size", "16", "--cb-num-blocks", "512", "--cb-max-batch-tokens", "512"]


def serve(bench: Bench) -> Iterator[Row]:
    case = bench.case
    chats = apart(_chats, replace(case, limit=_WARMING + _ALONE + _TOGETHER))
    with bench.responses(_SCORED).open(newline="", encoding="utf-8") as file:
        rows = [{"question": row["question"], "response": row["response"]} for row in csv.DictReader(file)]
    loads = [(_CHAT, chats[:_WARMING], _WARMING), (_CHAT, chats[_WARMING:][:_ALONE], 1)]
    loads.append((_CHAT, chats[-_TOGETHER:], _CLIENTS))
    own = [*harness.ANCHORLENS, "serve", str(bench.detector[1]), "--device", case.device]
    _, alone, together, scored = _timed(own, [*loads, ("/v1/score", rows, _CLIENTS)])
    peer = [str(Path(sys.executable).with_name("transformers")), "serve", case.model, "--dtype", case.dtype]
    peer += ["--device", case.device, "--continuous-batching", *_CPU_BATCHING * (case.device == "cpu")]
    _, their_alone, their_together = _timed(peer, loads)
    against = "`transformers serve`, no scores"
    yield Row(f"{_TOGETHER} chats from {_CLIENTS} clients", "HTTP", together, against, their_together)
    yield Row("One chat", "HTTP", alone * (1 / _ALONE), against, their_alone * (1 / _ALONE))
    title = f"{_SCORED} scores from {_CLIENTS} clients"
    yield Row(title, "HTTP", scored, "a transformers pass", bench.stock["clean"] * _SCORED)


def _chats(case: Case) -> list[dict]:
    from transformers import AutoTokenizer

    from anchorlens.config import PromptStyle
    from anchorlens.text.prompts import PromptWriter

    writer = PromptWriter(AutoTokenizer.from_pretrained(case.model), PromptStyle(case.shots))
    options = {"model": case.model, "max_tokens": case.max_new_tokens, "temperature": 0}
    chats = [options | {"messages": writer.turns(question)} for question in case.questions]
    return random.Random(0).sample(chats, len(chats))


def _timed(server: list[str], loads: list[tuple[str, list[dict], int]]) -> list[Timing]:
    with harness.server(server, _PORT) as process:
        seconds = [asyncio.run(_load(*load)) for load in loads]
        process.kill()
        peak = peak_at_exit(process)
    return [Timing(one, peak) for one in seconds]


async def _load(path: str, bodies: list[dict], clients: int) -> float:
    waiting = iter(bodies)

    async def client(http: httpx.AsyncClient) -> None:
        for body in waiting:
            (await http.post(path, json=body)).raise_for_status()

    async with httpx.AsyncClient(base_url=f"http://127.0.0.1:{_PORT}", timeout=300, trust_env=False) as http:
        started = time.perf_counter()
        await asyncio.gather(*(client(http) for _ in range(clients)))
        return time.perf_counter() - started
