"""Times `anchorlens serve` beside `transformers serve`, on loopback, on the same messages.

The messages spell out the detector's own prompt, so both servers give the model the same tokens.
"""

import asyncio
import shlex
import sys
import time
from pathlib import Path

import harness
import httpx
import numpy as np
from transformers import AutoTokenizer

import anchorlens
from anchorlens.text.prompts import PromptWriter

PORT = 8731
PEER_SETTINGS = [
    "--continuous-batching --cb-block-size 32 --cb-num-blocks 256 --cb-max-batch-tokens 128",
    "--continuous-batching --cb-block-size 16 --cb-num-blocks 512 --cb-max-batch-tokens 512",
    "",
]


async def load(bodies: list[dict], clients: int) -> tuple[float, list[float], list[dict]]:
    waiting, latencies, choices = iter(bodies), [], []

    async def client(http: httpx.AsyncClient) -> None:
        for body in waiting:
            started = time.perf_counter()
            reply = await http.post(f"http://127.0.0.1:{PORT}/v1/chat/completions", json=body)
            choices.append(reply.raise_for_status().json()["choices"][0])
            latencies.append(time.perf_counter() - started)

    async with httpx.AsyncClient(timeout=300, trust_env=False) as http:
        started = time.perf_counter()
        await asyncio.gather(*(client(http) for _ in range(clients)))
    return len(bodies) / (time.perf_counter() - started), latencies, choices


def measure(title: str, command: list[str], bodies: list[dict]) -> None:
    with harness.server(command, PORT):
        asyncio.run(load(bodies[:3], 3))
        _, alone, _ = asyncio.run(load(bodies[3:13], 1))
        rate, latencies, choices = asyncio.run(load(bodies[13:], 32))
    median, slowest = np.percentile(latencies, [50, 99])
    scored = sum(bool(choice.get("anchorlens", {}).get("valid")) for choice in choices)
    print(
        f"{title}: {rate:.1f} requests/s, median {median:.2f} s, 99th percentile {slowest:.2f} s, "
        f"one client {np.median(alone):.2f} s, {scored}/{len(choices)} scored",
        flush=True,
    )


def main() -> None:
    parser = harness.options(__doc__, detector=True)
    parser.add_argument("--requests", type=int, default=128)
    parser.add_argument("--peer", action="append", help="options for transformers serve; repeatable")
    given = parser.parse_args()
    saved = anchorlens.Detector.load(given.detector).saved
    writer = PromptWriter(AutoTokenizer.from_pretrained(saved.model.name), saved.style)
    bodies = [
        {"model": saved.model.name, "messages": writer.turns(question), "max_tokens": 32, "temperature": 0}
        for question in anchorlens.data(given.data, limit=given.requests + 13, seed=11).questions
    ]
    np.random.default_rng(0).shuffle(bodies)
    measure("anchorlens serve", [*harness.ANCHORLENS, "serve", given.detector], bodies)
    peer = [
        str(Path(sys.executable).with_name("transformers")),
        "serve",
        saved.model.name,
        "--dtype",
        saved.model.dtype,
    ]
    for settings in given.peer or PEER_SETTINGS:
        # Without batching it answers one request at a time, so a smaller sample gives the same rate.
        sample = bodies if "--continuous-batching" in settings else bodies[:45]
        measure(f"transformers serve {settings}", [*peer, *shlex.split(settings)], sample)


if __name__ == "__main__":
    main()
