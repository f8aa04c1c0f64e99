"""A node with authentication on, and plain requests by which tests see what a client has done."""

import base64
import json
import os
import re
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.request import Request, urlopen

HERE = Path(__file__).parent
TOOLS = Path(os.environ["CLIENT_TOOLS"])
USER, PASSWORD = "admin", "a-password-for-tests"
PATIENCE_SECONDS = 120


@dataclass(frozen=True)
class Server:
    port: int

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    @property
    def url_with_login(self) -> str:
        return f"http://{USER}:{PASSWORD}@127.0.0.1:{self.port}"

    def send(self, method: str, path: str, body: bytes | None, headers: dict[str, str]) -> bytes:
        login = {"Authorization": "Basic " + base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()}
        with urlopen(Request(self.url + path, body, login | headers, method=method)) as answer:
            content: bytes = answer.read()
            return content

    def call(self, method: str, path: str, body: object = None) -> Any:
        return json.loads(self.send(method, path, None if body is None else json.dumps(body).encode(), {}))

    def count(self, indices: str) -> int:
        self.call("POST", f"/{indices}/_refresh?ignore_unavailable=true")
        return int(self.call("GET", f"/{indices}/_count?ignore_unavailable=true")["count"])

    def writer(self, name: str) -> tuple[str, str]:
        """The name and password of a new user who may only write to the indices that start with that name."""
        grants = [{"indices": [f"{name}*"], "rights": ["write"]}]
        self.call("PUT", f"/_security/user/{name}", {"password": PASSWORD, "grants": grants})
        return name, PASSWORD


@contextmanager
def running(command: list[str], log: Path, variables: dict[str, str]) -> Iterator[subprocess.Popen[bytes]]:
    with log.open("wb") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, env=os.environ | variables)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def wait_until(is_done: Callable[[], object], process: subprocess.Popen[bytes], log: Path) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not is_done():
        assert process.poll() is None and time.monotonic() < deadline, log.read_text()
        time.sleep(0.05)


@contextmanager
def serve(folder: Path, *flags: str) -> Iterator[Server]:
    places = ["--data", str(folder / "data"), "--http", "127.0.0.1:0", "--grpc", "127.0.0.1:0"]
    command, log = [os.environ["SHARDFOLD_BINARY"], "serve", *places, "--memory", "1GiB", *flags], folder / "log"

    def ports() -> list[str]:
        return re.findall(r"serving http=127\.0\.0\.1:(\d+) ", log.read_text())

    with running(command, log, {"SHARDFOLD_ADMIN_PASSWORD": PASSWORD}) as process:
        wait_until(ports, process, log)
        yield Server(int(ports()[0]))
