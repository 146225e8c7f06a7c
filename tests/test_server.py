"""The server, on loopback, with real clients."""

import json
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import httpx
import openai
import pytest
import uvicorn
from conftest import question_rows

import anchorlens
from anchorlens.detectors.assessor import Assessor
from anchorlens.detectors.calibration import Threshold
from anchorlens.engine.runner import Runner
from anchorlens.errors import UserError
from anchorlens.server.app import create_app
from anchorlens.server.listening import listening_socket
from anchorlens.server.options import ServerOptions

QUESTIONS = [row["question"] for row in question_rows(24)]
CHAT = "/v1/chat/completions"


def asking(question=QUESTIONS[0], **options):
    return {"model": "any", "messages": [{"role": "user", "content": question}], **options}


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture(scope="module")
def detector(detector_folder):
    return anchorlens.Detector.load(detector_folder)


@contextmanager
def serving(assessor, **options):
    server = uvicorn.Server(
        uvicorn.Config(create_app(assessor, ServerOptions(**options)), log_level="critical")
    )
    with listening_socket("127.0.0.1", 0) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        until(lambda: server.started)
        try:
            with httpx.Client(base_url=f"http://127.0.0.1:{listener.getsockname()[1]}", timeout=60) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture(scope="module")
def http(detector):
    with serving(detector.assessor) as client:
        yield client


@pytest.fixture(scope="module")
def client(http):
    return openai.OpenAI(base_url=f"{http.base_url}/v1", api_key="none", max_retries=0)


def metric(http, name):
    return next(
        float(line.split()[1]) for line in http.get("/metrics").text.splitlines() if line.startswith(name)
    )


@pytest.fixture
def held(monkeypatch):
    """Each pass waits for a permit."""
    permits, packed = threading.Semaphore(0), Runner.packed
    monkeypatch.setattr(Runner, "packed", lambda *given: permits.acquire(timeout=30) and packed(*given))
    return permits


def test_concurrent_clients_each_get_their_own_response_and_the_score_of_the_command(client, http, detector):
    expected = anchorlens.score(detector, QUESTIONS)
    with ThreadPoolExecutor(12) as pool:
        completions = list(
            pool.map(lambda question: client.chat.completions.create(**asking(question)), QUESTIONS)
        )
    items = [{"question": row["question"], "response": row["response"]} for row in expected]
    rescored = http.post("/v1/score", json={"items": items}).json()["data"]
    assert http.post("/v1/score", json=items[0]).json()["span"] == rescored[0]["span"]
    for row, completion, again in zip(expected, completions, rescored, strict=True):
        [choice] = completion.choices
        assert choice.message.content == row["response"]
        for score in (choice.anchorlens, again):
            assert score["flagged"] == row["flagged"]
            for name in ("p_hallucinated", "p_question_anchored"):
                assert score[name] == pytest.approx(row[name], abs=1e-4)
    assert client.models.list().data[0].id == completions[0].model


@pytest.mark.parametrize("seed", range(6))
def test_a_stream_adds_up_to_the_whole_response_with_its_score_last(client, seed):
    options = asking(max_tokens=30, temperature=1.0, top_p=0.9, seed=seed)
    free = client.chat.completions.create(**options).choices[0].message.content
    stop = next(free[n : n + 3] for n in range(6, len(free)) if free[n : n + 3].isascii())
    for stopping, text in (({}, free), ({"stop": [stop]}, free.partition(stop)[0].strip())):
        whole = client.chat.completions.create(**options, **stopping)
        chunks = list(client.chat.completions.create(**options, **stopping, stream=True))
        assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == text
        assert whole.choices[0].message.content == text
        assert chunks[-1].choices[0].finish_reason == whole.choices[0].finish_reason
        assert chunks[-1].choices[0].anchorlens["span"] == whole.choices[0].anchorlens["span"]
    assert whole.choices[0].finish_reason == "stop"


def test_usage_and_the_token_limit(client):
    *_, last, usage = client.chat.completions.create(
        **asking(max_tokens=2), stream=True, stream_options={"include_usage": True}
    )
    assert (last.choices[0].finish_reason, usage.usage.completion_tokens) == ("length", 2)


def test_a_score_that_is_not_valid_is_withheld(client):
    first = client.chat.completions.create(**asking())
    turns = [*asking()["messages"], first.choices[0].message, {"role": "user", "content": "And its flag?"}]
    score = client.chat.completions.create(model="any", messages=turns, max_tokens=5).choices[0].anchorlens
    assert (score["valid"], score["p_hallucinated"], score["flagged"]) == (False, None, None)
    assert "earlier turns" in score["note"]


@pytest.mark.parametrize(
    ("body", "status", "named"),
    [
        (asking(n=2), 400, "n:"),
        (asking(tools=[]), 400, "tools"),
        (asking(logprobs=True), 400, "logprobs"),
        (asking(frequency_penalty=0.5), 400, "frequency_penalty"),
        (asking(max_tokens=0), 400, "max_tokens"),
        (asking(max_tokens=4000), 400, "too long"),
        (asking("so very " * 400), 400, "too long"),
        (asking("x" * 500_000), 400, "too long"),
        (asking("x" * 2_000_000), 413, "larger than"),
        (asking("  "), 400, "cannot be used"),
        (asking("\ud800"), 400, "messages"),
        (asking(temperature=float("nan")), 400, "temperature"),
        ({"messages": [{"role": "assistant", "content": "Hi"}]}, 400, "last message"),
        ("[" * 100_000, 400, "body"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_what_cannot_be_honoured_is_refused_by_name_in_openais_format(http, body, status, named):
    content = body if isinstance(body, str) else json.dumps(body)
    reply = http.post(CHAT, content=content, headers={"content-type": "application/json"})
    assert reply.status_code == status
    assert named in reply.json()["error"]["message"]


def test_a_body_of_unstated_length_is_bounded_too(http):
    assert http.post(CHAT, content=iter([b" " * 600_000] * 2)).status_code == 413


def test_a_flagged_response_can_be_replaced_and_then_never_leaks(detector):
    flagging = Assessor(detector.model, replace(detector.saved, threshold=Threshold(0.0)))
    hidden = detector.ask(QUESTIONS[0])
    with serving(flagging, refuse=True) as http:
        for stream in (False, True):
            text = http.post(CHAT, json=asking(stream=stream)).text
            assert "I don't know." in text
            assert json.dumps(hidden.exact_answer)[1:-1] not in text
            assert hidden.exact_answer not in text


@pytest.mark.parametrize("stream", [False, True])
def test_a_full_queue_gives_429_and_a_client_that_leaves_frees_its_place(detector, held, stream):
    with serving(detector.assessor, max_queue=1) as http:
        body = json.dumps(asking(max_tokens=300, stream=stream))
        head = f"POST {CHAT} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
        head += f"Content-Length: {len(body)}"
        before = metric(http, "anchorlens_tokens_computed")
        with socket.create_connection(("127.0.0.1", http.base_url.port)) as leaving:
            leaving.sendall(f"{head}\r\n\r\n{body}".encode())
            until(lambda: metric(http, "anchorlens_tokens_computed") > before)
            assert http.post(CHAT, json=asking()).status_code == 429
        until(lambda: metric(http, "anchorlens_queued") == 0)
        costs = []
        held.release(1000)
        for _ in range(2):
            before = metric(http, "anchorlens_tokens_computed")
            assert http.post(CHAT, json=asking(max_tokens=100)).status_code == 200
            costs.append(metric(http, "anchorlens_tokens_computed") - before)
        assert costs[0] < costs[1] + 20


def test_a_failed_pass_fails_its_requests_and_not_the_server(http, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr(Runner, "packed", lambda *_: 1 / 0)
        assert httpx.post(f"{http.base_url}{CHAT}", json=asking()).json()["error"]["type"] == "server_error"
    assert http.post(CHAT, json=asking()).status_code == 200


def test_keys_and_addresses(detector, http, monkeypatch):
    monkeypatch.delenv("ANCHORLENS_API_KEY", raising=False)
    with pytest.raises(UserError, match="needs an API key"):
        ServerOptions.checked("0.0.0.0", None, False, 1, False)
    with pytest.raises(UserError, match="Cannot listen"):
        listening_socket("127.0.0.1", http.base_url.port)
    assert http.get("/v1/models", headers={"host": "rebound.example"}).status_code == 403
    with serving(detector.assessor, api_key="secret") as guarded:
        keys = [{}, {"authorization": "Bearer wrong"}, {"authorization": "Bearer secret"}]
        for path in ("/v1/models", "/metrics"):
            assert [guarded.get(path, headers=key).status_code for key in keys] == [401, 401, 200]
        assert guarded.get("/health").json() == {"status": "ok"}


def test_the_command_logs_no_question_and_finishes_what_is_in_flight_on_sigterm(detector_folder):
    command = [sys.executable, "-m", "anchorlens", "serve", str(detector_folder), "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        address = next(line for line in process.stderr if "Serving" in line).split()[-1]
        with httpx.stream(
            "POST", address + CHAT, json=asking(max_tokens=300, stream=True), timeout=60
        ) as reply:
            lines = reply.iter_lines()
            next(lines)
            process.send_signal(signal.SIGTERM)
            assert [line for line in lines if line][-1] == "data: [DONE]"
        assert "capital" not in process.stderr.read()
    assert process.returncode == 0


def test_schemathesis_finds_nothing(http, tmp_path):
    # Valid JSON can still be a prompt that is too long or empty, so acceptance is not checked.
    command = [str(Path(sys.executable).with_name("schemathesis")), "run", f"{http.base_url}/openapi.json"]
    command += ["--exclude-checks", "positive_data_acceptance", "--max-examples", "25", "--seed", "0"]
    done = subprocess.run(
        [*command, "--phases", "coverage,fuzzing"], capture_output=True, text=True, cwd=tmp_path
    )
    assert done.returncode == 0, done.stdout[-6000:]


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_the_page_shows_the_response_its_span_and_its_risk(http, detector):
    from playwright.sync_api import sync_playwright

    question = "What is <script>alert(1)</script>?"
    expected, problems = detector.ask(question), []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page()
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", problems.append)
        page.goto(str(http.base_url))
        page.fill("#question", question)
        page.click("#ask")
        page.wait_for_selector("#meter")
        assert page.text_content("#response") == expected.response
        assert page.text_content("mark") == expected.exact_answer
        assert f"{expected.p_hallucinated:.0%}" in page.text_content("#risk")
        page.route("**/completions", lambda route: route.fulfill(json={"choices": [HOSTILE]}))
        page.click("#ask")
        page.wait_for_selector("text=No score")
        assert page.text_content("mark") == "<img src=x>"
        assert not page.query_selector("img")
    assert not problems


HOSTILE = {
    "message": {"content": "😀<img src=x>"},
    "anchorlens": {"span": {"start": 1, "end": 12}, "valid": False},
}
