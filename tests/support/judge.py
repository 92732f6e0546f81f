"""A chat-completions server on loopback, whose replies and faults a test scripts."""

import json
import time
from typing import NamedTuple

import pytest

from tests.support.agent import AgentRun, together
from tests.support.loopback import Loopback, as_json, error

CRITERIA = {"relevant": "Does the answer address the question?"}


def completion(content, finish_reason="stop", **message):
    choice = {"message": {"content": content, **message}, "finish_reason": finish_reason}
    usage = {"prompt_tokens": 200, "completion_tokens": 20}
    return as_json({"choices": [choice], "usage": usage})


def verdict(score=0.9, reason="It does."):
    return completion(json.dumps({"score": score, "reason": reason}))


class Call(NamedTuple):
    body: dict
    headers: dict
    at_seconds: float

    @property
    def data(self):
        return self.body["messages"][-1]["content"]


class ScriptedJudge(Loopback):
    """`script` is a Reply, or a function from a Call to one."""

    def __init__(self):
        super().__init__("/v1")
        self.script = verdict()
        self.calls = []

    def answer(self, path, headers, body):
        call = Call(json.loads(body), dict(headers), time.monotonic())
        self.calls.append(call)
        script = self.script if path == "/v1/chat/completions" else error(404)
        return script(call) if callable(script) else script

    def hang(self, call):
        self.hold()
        return verdict()

    def config(self, **more):
        return {"endpoint": self.url, "model": "gpt-4o-mini", "criteria": CRITERIA, **more}


def send_distinct_runs(server, count, label="run", **more):
    """Runs with the same text would share a verdict."""
    runs = [AgentRun(f"Answer of {label} {number}.", **more) for number in range(count)]
    server.export(together(run.request() for run in runs))
    return runs


@pytest.fixture
def judge():
    with ScriptedJudge() as server:
        yield server
