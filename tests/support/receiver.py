"""A loopback HTTP server that records what is posted to it, and answers as it is told."""

import json
from dataclasses import dataclass
from time import time

from tests.support.loopback import Loopback, Reply
from tests.support.server import eventually

HANG = "hang"


@dataclass
class Posted:
    path: str
    headers: dict
    body: bytes
    status: object
    at: float

    @property
    def json(self):
        return json.loads(self.body)


class Receiver(Loopback):
    """`replies` maps a path to a status, to (status, headers), or to HANG. The default is 200."""

    def __init__(self):
        super().__init__()
        self.replies, self.requests = {}, []

    def answer(self, path, headers, body):
        reply = self.replies.get(path, 200)
        status, reply_headers = reply if isinstance(reply, tuple) else (reply, {})
        sent = {name.lower(): value for name, value in headers.items()}
        self.requests.append(Posted(path, sent, body, status, time()))
        if status == HANG:
            self.hold()
            return None
        return Reply(status=status, headers=reply_headers)

    def at(self, path):
        return [request for request in self.requests if request.path == path]

    def accepted(self, path):
        return [request.json for request in self.at(path) if request.status == 200]

    def wait_for(self, path, count):
        """The bodies that it has accepted there, once there are that many."""
        eventually(lambda: len(self.accepted(path)) >= count)
        return self.accepted(path)
