"""The server stays responsive, and on loopback answers only this machine."""

import queue
import socket
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import httpx
import pytest

import sixnd
from sixnd.allowance import OverAllowanceError, spend
from sixnd.web import admission, api

RUN = {"params": "1B", "tokens": "100B", "gpus": 16, "mfu": 0.4}
SWEEP = RUN | {"vary": "gpus=8,16"}
PATIENCE_S = 60


@pytest.fixture
def http(address):
    with httpx.Client(base_url=address, timeout=PATIENCE_S, trust_env=False) as client:
        yield client


class Held:
    """Stands before a sweep, and keeps it running until it is released or stopped."""

    def __init__(self, sweep_of):
        self.events, self.released, self._sweep_of = queue.Queue(), threading.Event(), sweep_of

    def __call__(self, *arguments):
        self.events.put("started")
        try:
            while not self.released.wait(0.01):
                spend()
        except OverAllowanceError:
            self.events.put("stopped")
            raise
        return self._sweep_of(*arguments)

    def next(self):
        return self.events.get(timeout=PATIENCE_S)


@pytest.fixture
def held(monkeypatch):
    held = Held(api.sweep_of)
    monkeypatch.setattr(api, "sweep_of", held)
    yield held
    held.released.set()


def sweep_sent_to(address, withheld=0):
    """A connection that has asked for a sweep. Closing it abandons the request."""
    connection = socket.create_connection(("127.0.0.1", urlsplit(address).port), PATIENCE_S)
    body = httpx.Request("POST", address, json=SWEEP).content
    head = f"POST /api/sweep HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
    connection.sendall(head.encode() + body[: len(body) - withheld])
    return connection


def test_long_requests_wait_their_turn_and_hold_up_no_plan(http, held):
    with ThreadPoolExecutor(8) as pool:
        sweeps = [pool.submit(http.post, "api/sweep", json=SWEEP) for _ in range(6)]
        assert [held.next() for _ in range(admission.MAX_RUNNING_LONG)] == ["started"] * 2
        assert http.post("api/plan", json=RUN).status_code == 200
        assert held.events.empty()
        held.released.set()
    assert [sweep.result().status_code for sweep in sweeps] == [200] * 6


def test_abandoned_work_stops_and_what_waited_never_starts(address, http, held):
    with sweep_sent_to(address), sweep_sent_to(address):
        assert [held.next(), held.next()] == ["started"] * 2
        sweep_sent_to(address).close()
        assert http.post("api/plan", json=RUN).status_code == 200
    assert [held.next(), held.next()] == ["stopped"] * 2
    held.released.set()
    assert http.post("api/sweep", json=SWEEP).status_code == 200
    assert (held.next(), held.events.empty()) == ("started", True)


def test_a_full_queue_is_refused_at_once(address, http, held, monkeypatch):
    with sweep_sent_to(address), sweep_sent_to(address):
        assert [held.next(), held.next()] == ["started"] * 2
        monkeypatch.setattr(admission, "MAX_WAITING", 0)
        busy = http.post("api/sweep", json=SWEEP)
        assert (busy.status_code, "Retry-After" in busy.headers) == (503, True)
        assert http.post("api/plan", json=RUN).status_code == 200
    assert [held.next(), held.next()] == ["stopped"] * 2


def test_a_body_that_stalls_gives_up_its_place(address, monkeypatch):
    monkeypatch.setattr(admission, "MAX_BODY_SECONDS", 0.01)
    with sweep_sent_to(address, withheld=1) as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 408")


def test_a_vast_search_is_refused_before_it_takes_the_memory(client):
    shape = {"layers": 4096, "hidden": 512, "heads": 64, "ffn": 512, "experts": 5040}
    run = {"tokens": "15T", "gpus": 725_760, "seq_len": 2**20, "global_batch": 483_840}
    tracemalloc.start()
    response = client.post("/api/plan", json={"model": "mixtral-8x22b"} | shape | run)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (response.status_code, "limit of 50,000" in response.json()["error"]) == (400, True)
    assert peak_bytes < 300e6  # the whole search takes 700 MB


def test_time_is_limited_in_the_server_alone(client, monkeypatch):
    ticks = iter(range(10**6))
    monkeypatch.setattr(time, "thread_time", lambda: next(ticks))  # a second for each cluster
    many = RUN | {"vary": {"seed": list(range(admission.MAX_CPU_SECONDS + 2))}}
    response = client.post("/api/sweep", json=many)
    assert (response.status_code, "15 s" in response.json()["error"]) == (400, True)
    assert len(sixnd.sweep(**many).plans) == 17


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Host": "localhost:9000"}, 200),  # through a tunnel
        ({"Host": "[::1]:9000", "Origin": "http://[::1]:9000"}, 200),
        ({"Host": "LOCALHOST", "Origin": "http://localhost"}, 200),
        ({"Host": "planner.example"}, 403),
        ({"Host": "localhost.example:80", "Origin": "http://localhost.example:80"}, 403),
        ({"Host": "127.0.0.1.example"}, 403),
        ({"Origin": "https://planner.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "localhost:9000", "Origin": "http://localhost:3000"}, 403),
    ],
)
def test_loopback_refuses_other_sites_and_an_open_server_does_not(http, client, headers, status):
    assert http.post("api/plan", json=RUN, headers=headers).status_code == status
    assert http.get("openapi.json", headers=headers).status_code == status
    assert client.post("/api/plan", json=RUN, headers=headers).status_code == 200
