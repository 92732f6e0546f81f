"""An HTTP server on loopback, on which the stand-ins for outside services are built."""

import json
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Reply(NamedTuple):
    body: bytes = b""
    status: int = 200
    headers: dict | None = None
    drip_seconds: float = 0  # between one byte and the next
    endless: bool = False  # the body repeats until the client hangs up


def as_json(document):
    return Reply(json.dumps(document).encode())


def error(status, message="it broke", **headers):
    body = json.dumps({"error": {"message": message}}).encode()
    return Reply(body, status, {name.replace("_", "-"): value for name, value in headers.items()})


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        length = int(self.headers["Content-Length"])
        body = self.rfile.read(length)
        is_whole = len(body) == length  # not if its sender was killed
        reply = self.server.answer(self.path, self.headers, body) if is_whole else None
        if reply is None:
            self.close_connection = True
            return
        self.send_response(reply.status)
        usual = {
            "Content-Type": self.server.content_type,
            "Content-Length": 2**40 if reply.endless else len(reply.body),
        }
        for name, value in (usual | (reply.headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        while reply.endless:
            self.wfile.write(reply.body)
        step = 1 if reply.drip_seconds else max(len(reply.body), 1)
        for start in range(0, len(reply.body), step):
            self.wfile.write(reply.body[start : start + step])
            time.sleep(reply.drip_seconds)

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *arguments):
        pass


class Loopback(ThreadingHTTPServer):
    """Serves from the start. A subclass's `answer` gives each POST a Reply, or None to hang up."""

    request_queue_size = 256
    content_type = "application/json"

    def __init__(self, base_path=""):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}{base_path}"
        self.released = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def answer(self, path, headers, body):
        raise NotImplementedError

    def hold(self):
        """Keeps a request waiting until the test releases it, or closes the server."""
        self.released.wait(120)

    def close(self):
        self.released.set()
        self.shutdown()
        self.server_close()

    def __exit__(self, *exception):
        self.close()
