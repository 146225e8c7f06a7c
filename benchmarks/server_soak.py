"""Sends 2,000 good and bad requests to a server on loopback, and checks statuses, texts and memory."""

import asyncio
import json
import random
from collections import Counter

import harness
import httpx
import psutil

import anchorlens

PORT = 8732
ROUNDS, REQUESTS_IN_A_ROUND, CLIENTS = 10, 200, 32
CHAT, SCORE = "/v1/chat/completions", "/v1/score"


def chat(question: str, **options) -> str:
    return json.dumps({"messages": [{"role": "user", "content": question}], "max_tokens": 8, **options})


BAD = [
    "{",
    "[]",
    "[" * 50_000,
    chat(""),
    chat("\ud800"),
    chat("why " * 20_000),
    chat("x" * 1_100_000),
    chat("Why?", n=3),
    chat("Why?", tools=[]),
    chat("Why?", temperature=-1),
]


async def one(http: httpx.AsyncClient, draw: random.Random, expected: dict[str, str]) -> str:
    question, kind = (
        draw.choice(list(expected)),
        draw.choice(["chat", "stream", "leave", "score", "bad", "bad"]),
    )
    if kind == "bad":
        return f"bad: {(await http.post(CHAT, content=draw.choice(BAD))).status_code}"
    if kind == "leave":
        async with http.stream("POST", CHAT, content=chat(question, stream=True, temperature=1)) as reply:
            return f"left early: {reply.status_code}"
    if kind == "score":
        wanted = str(draw.randrange(1000))
        reply = await http.post(SCORE, json={"question": question, "response": wanted})
        text = reply.json()["span"]["text"]
    elif kind == "stream":
        reply, wanted = await http.post(CHAT, content=chat(question, stream=True)), expected[question]
        events = [json.loads(line[6:]) for line in reply.text.splitlines() if line.startswith("data: {")]
        text = "".join(event["choices"][0]["delta"].get("content", "") for event in events)
    else:
        reply, wanted = await http.post(CHAT, content=chat(question)), expected[question]
        text = reply.json()["choices"][0]["message"]["content"]
    return f"{kind}: {reply.status_code}, {'own' if text == wanted else 'DIFFERENT'} text"


async def soak(questions: list[str], server: psutil.Process) -> None:
    draw, outcomes, memory = random.Random(0), Counter(), []
    address, headers = f"http://127.0.0.1:{PORT}", {"content-type": "application/json"}
    async with httpx.AsyncClient(base_url=address, headers=headers, timeout=120, trust_env=False) as http:
        expected = {}
        for question in questions:
            expected[question] = (await http.post(CHAT, content=chat(question))).json()["choices"][0][
                "message"
            ]["content"]

        async def client(turns) -> None:
            for _ in turns:
                outcome = await one(http, draw, expected)
                outcomes[outcome] += 1

        for _ in range(ROUNDS):
            turns = iter(range(REQUESTS_IN_A_ROUND))
            await asyncio.gather(*(client(turns) for _ in range(CLIENTS)))
            memory.append(round(server.memory_info().rss / 1e6))
    print(*(f"{count:5} {outcome}" for outcome, count in sorted(outcomes.items())), sep="\n")
    print(f"MB after each {REQUESTS_IN_A_ROUND} requests: {memory}")


def main() -> None:
    parser = harness.options(__doc__, detector=True)
    parser.add_argument("--dtype", default="float32", help="only float32 gives the same text in any batch")
    given = parser.parse_args()
    questions = [row.question for row in anchorlens.data(given.data, limit=40).questions]
    with harness.server(
        [*harness.ANCHORLENS, "serve", given.detector, "--dtype", given.dtype], PORT
    ) as process:
        asyncio.run(soak(questions, psutil.Process(process.pid)))


if __name__ == "__main__":
    main()
