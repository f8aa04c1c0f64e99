"""shardfold and OpenSearch, as processes of ours on loopback."""

import asyncio
import os
import shutil
import socket
import subprocess
import time
from abc import abstractmethod
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from itertools import islice
from pathlib import Path
from threading import Lock
from typing import Any, TypeVar

import orjson
import rattler

from engine import Engine, EngineError
from questions import Json, Question, Row, Search
from suites import Files, Suite

T = TypeVar("T")

LOOPBACK = "127.0.0.1"
OPENSEARCH_VERSION = "3.5.0"
BULK_CLIENTS = 2
BULK_DOCUMENTS = 10_000
START_SECONDS = 600
KEEP_ALIVE_SECONDS = 5
CLUSTER_SCRIPT = Path(__file__).resolve().parents[2] / "scripts" / "cluster"
CLUSTER_PORT = 19_500


class Client:
    """One connection, kept alive."""

    def __init__(self, port: int) -> None:
        self.connection = HTTPConnection(LOOPBACK, port, timeout=3_600)
        self.last_used = time.monotonic()

    def call(self, method: str, path: str, body: Json | bytes | None = None) -> Any:
        if time.monotonic() - self.last_used > KEEP_ALIVE_SECONDS:
            # The server may have dropped it.
            self.close()
        try:
            payload = orjson.dumps(body) if isinstance(body, dict) else body
            self.connection.request(method, path, payload, {"Content-Type": "application/json"})
            response = self.connection.getresponse()
            content = response.read()
        except (OSError, HTTPException) as error:
            self.close()
            raise EngineError(f"{method} {path}: {error!r}") from error
        self.last_used = time.monotonic()
        if response.status >= 300:
            raise EngineError(f"{method} {path}: {response.status} {content[:300].decode(errors='replace')}")
        return orjson.loads(content)

    def close(self) -> None:
        self.connection.close()


class Server(Engine):
    def __init__(self, name: str, folder: Path, shards: int) -> None:
        super().__init__(name, folder)
        self.shards, self.log = shards, folder.with_suffix(".log")
        self.process: subprocess.Popen[bytes] | None = None
        self.port, self.client = 0, Client(0)

    @abstractmethod
    def spawn(self, http_port: int, node_port: int, **options: Any) -> "subprocess.Popen[bytes]": ...

    def launch(self) -> None:
        """Does not wait for it to answer."""
        with socket.create_server((LOOPBACK, 0)) as first, socket.create_server((LOOPBACK, 0)) as second:
            self.port, node_port = first.getsockname()[1], second.getsockname()[1]
        self.client = Client(self.port)
        with self.log.open("ab") as log:
            # In its own session, it hears of Ctrl-C only through `stop`.
            options = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log, "start_new_session": True}
            self.process = self.spawn(self.port, node_port, **options)

    def once_up(self, attempt: Callable[[], T]) -> T:
        deadline = time.monotonic() + START_SECONDS
        while True:
            try:
                return attempt()
            except EngineError as error:
                if self.process is None or self.process.poll() is not None or time.monotonic() > deadline:
                    raise EngineError(f"{self.name} did not come up; see {self.log}") from error
                time.sleep(0.01)

    def start(self) -> None:
        self.launch()
        self.once_up(lambda: self.client.call("GET", "/_cluster/health?wait_for_status=green"))

    def stop(self) -> None:
        self.client.close()
        if self.process is not None:
            self.process.terminate()
            try:
                self.process.wait(START_SECONDS)
            finally:
                self.process.kill()
                self.process = None

    def version(self) -> str:
        about = self.client.call("GET", "/")
        return str(about["shardfold"]["version"] if "shardfold" in about else about["version"]["number"])

    def load(self, suite: Suite, files: Files) -> None:
        settings = {"number_of_shards": self.shards, "number_of_replicas": 0}
        self.client.call("PUT", "/data", {"settings": settings, "mappings": {"properties": suite.properties}})
        for stage in files.stages():
            self._send(stage)
        self.client.call("POST", "/data/_refresh")

    def settle(self) -> None:
        self.client.call("POST", "/data/_flush")

    def count(self) -> int:
        return int(self.client.call("GET", "/data/_count")["count"])

    def answer(self, question: Question | Search, run: int) -> list[Row]:
        body = {"size": 0, "track_total_hits": False} | question.body(self.name, run)
        answer = self.client.call("POST", "/data/_search?request_cache=false&allow_partial_search_results=false", body)
        shards = answer["_shards"]
        if answer["timed_out"] or shards["failed"] or not shards["successful"] == shards["total"] == self.shards:
            raise EngineError(f"a partial answer: {shards}")
        return question.rows(answer["aggregations"])

    def _send(self, stage: Path) -> None:
        with stage.open("rb") as lines, ThreadPoolExecutor(BULK_CLIENTS) as pool:
            reading = Lock()

            def next_body() -> bytes:
                with reading:
                    return b"".join(islice(lines, 2 * BULK_DOCUMENTS))

            def send_all(_: int) -> None:
                with closing(Client(self.port)) as client:
                    for body in iter(next_body, b""):
                        answer = client.call("POST", "/data/_bulk", body)
                        if answer["errors"]:
                            raise EngineError(next(item for item in answer["items"] if "error" in item["index"]))

            try:
                list(pool.map(send_all, range(BULK_CLIENTS)))
            finally:
                # After a failure or Ctrl-C, this ends the other client too.
                with reading:
                    lines.seek(0, os.SEEK_END)


class Shardfold(Server):
    def __init__(self, folder: Path, shards: int, binary: Path, memory: str | None) -> None:
        super().__init__("shardfold", folder, shards)
        self.command = [str(binary), "serve", f"--data={folder}", *([f"--memory={memory}"] if memory else [])]

    def spawn(self, http_port: int, node_port: int, **options: Any) -> "subprocess.Popen[bytes]":
        addresses = [f"--http={LOOPBACK}:{http_port}", f"--grpc={LOOPBACK}:{node_port}"]
        return subprocess.Popen(self.command + addresses, env=clean_environment(), **options)


class Cluster(Server):
    """Two shard nodes behind a separate coordinator. etcd keeps its addresses, so the ports are fixed."""

    def __init__(self, folder: Path, shards: int, binary: Path, memory: str | None) -> None:
        super().__init__("cluster", folder, shards)
        own = {"SHARDFOLD_BIN": binary, "SHARDFOLD_MEMORY": memory or "4GiB"}
        own |= {"CLUSTER_DIR": folder, "CLUSTER_PORT": str(CLUSTER_PORT)}
        self.environment = clean_environment() | {name: str(value) for name, value in own.items()}

    def spawn(self, http_port: int, node_port: int, **options: Any) -> "subprocess.Popen[bytes]":
        self.port, self.client = CLUSTER_PORT + 2, Client(CLUSTER_PORT + 2)
        script = '"$0" up 2 --roles shard && "$0" up 3 --roles coordinator && exec sleep infinity'
        return subprocess.Popen(["sh", "-c", script, CLUSTER_SCRIPT], env=self.environment, **options)

    def stop(self) -> None:
        super().stop()
        subprocess.run([CLUSTER_SCRIPT, "down"], env=self.environment, stdout=subprocess.DEVNULL, check=True)


class OpenSearch(Server):
    def __init__(self, folder: Path, shards: int, prefix: Path, heap: str) -> None:
        super().__init__("opensearch", folder, shards)
        self.prefix, self.heap, self.home = prefix, heap, prefix / "libexec" / "opensearch"
        if not (self.home / "plugins").exists():
            print(f"installing OpenSearch {OPENSEARCH_VERSION} from conda-forge", flush=True)
            asyncio.run(self._install())

    def spawn(self, http_port: int, node_port: int, **options: Any) -> "subprocess.Popen[bytes]":
        scratch = self.folder.with_suffix(".run")
        if not scratch.exists():
            shutil.copytree(self.home / "config", scratch / "config")
        if os.geteuid() == 0:
            # OpenSearch will not run as root.
            options |= {"user": "nobody", "group": 65534, "extra_groups": []}
            for path in (self.folder, scratch, self.home / "logs", *scratch.rglob("*")):
                shutil.chown(path, "nobody")
        settings = {
            "discovery.type": "single-node",
            "network.host": LOOPBACK,
            "http.port": http_port,
            "transport.port": node_port,
            "path.data": self.folder,
            "path.logs": scratch / "logs",
            "cluster.routing.allocation.disk.threshold_enabled": "false",
        }
        environment = {
            "PATH": os.environ["PATH"],
            "OPENSEARCH_JAVA_HOME": str(self.prefix / "lib" / "jvm"),
            "OPENSEARCH_JAVA_OPTS": f"-Xms{self.heap} -Xmx{self.heap}",
            "OPENSEARCH_PATH_CONF": str(scratch / "config"),
            "OPENSEARCH_TMPDIR": str(scratch),
        }
        command = [str(self.home / "bin" / "opensearch"), *(f"-E{name}={value}" for name, value in settings.items())]
        return subprocess.Popen(command, env=environment, cwd=scratch, **options)

    def settle(self) -> None:
        for step in ("_forcemerge?max_num_segments=1", "_refresh", "_flush", "_refresh"):
            self.client.call("POST", f"/data/{step}")

    async def _install(self) -> None:
        machine = rattler.VirtualPackage.detect()
        packages = await rattler.solve(["conda-forge"], [f"opensearch={OPENSEARCH_VERSION}"], virtual_packages=machine)
        await rattler.install(packages, self.prefix, cache_dir=self.prefix.with_suffix(".cache"), show_progress=False)
        # The package leaves out its empty folders. The last one marks a whole installation.
        for folder in ("logs", "plugins"):
            (self.home / folder).mkdir(exist_ok=True)


def clean_environment() -> dict[str, str]:
    """The user's settings might name a real cluster."""
    return {name: value for name, value in os.environ.items() if not name.startswith("SHARDFOLD_")}
