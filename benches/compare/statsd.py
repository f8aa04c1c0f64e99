"""StatsD lines per CPU-second: shardfold, netdata and collectd in turn, under the same lines.

A server's CPU time is that of its whole life, with its stop. Its lines are the total that it gives for the counter in
which each packet counts its own. shardfold stores every window of every context; the peers store only that counter.
"""

import argparse
import json
import os
import signal
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener

STATSD_PORT, HTTP_PORT = 8125, 9200
TALLY = "loadtest.lines"
BURST_LINES = 1_000
START_SECONDS = 60
# The peers show a counter at their next flush.
FLUSH_SECONDS = 10


@dataclass
class Outcome:
    sent: int
    counted: int
    cpu_seconds: float

    def speed(self) -> float:
        return self.counted / self.cpu_seconds


class Server(ABC):
    def __init__(self, folder: Path, options: argparse.Namespace) -> None:
        self.folder, self.options, self.cpu_seconds = folder, options, 0.0

    @abstractmethod
    def command(self) -> list[str]: ...

    @abstractmethod
    def measure(self) -> Outcome: ...

    @contextmanager
    def running(self) -> Iterator[None]:
        libraries = self.options.peers / "usr/lib" / sysconfig.get_config_var("MULTIARCH")
        environment = {"PATH": os.environ["PATH"], "LD_LIBRARY_PATH": str(libraries), "DO_NOT_TRACK": "1"}
        with (self.folder / "log").open("ab") as log:
            process = subprocess.Popen(self.command(), env=environment, stdout=log, stderr=log, cwd=self.folder)
        try:
            deadline = time.monotonic() + START_SECONDS
            while not (f":{STATSD_PORT:04X} " in Path("/proc/net/udp").read_text() and self.is_ready()):
                if process.poll() is not None or time.monotonic() > deadline:
                    sys.exit(f"{type(self).__name__} did not start:\n{(self.folder / 'log').read_text()}")
                time.sleep(0.05)
            yield
        finally:
            if process.returncode is None:
                os.kill(process.pid, signal.SIGTERM)
                _, process.returncode, usage = os.wait4(process.pid, 0)
                self.cpu_seconds = usage.ru_utime + usage.ru_stime

    def is_ready(self) -> bool:
        return f":{HTTP_PORT:04X} 00000000:0000 0A" in Path("/proc/net/tcp").read_text()

    def load(self) -> int:
        """Returns how many lines were sent."""
        burst = f"{{ lines = {BURST_LINES}, contexts = {self.options.contexts} }}"
        (self.folder / "workload.toml").write_text(f"""
            [[phases]]
            name = "statsd"
            seconds = {self.options.seconds}
            loads = [{{ name = "send", rate = {self.options.rate / BURST_LINES}, send.statsd = {burst} }}]
        """)
        flags = ["--unconfirmed", "--json", "report.json", "--statsd", f"127.0.0.1:{STATSD_PORT}"]
        command = [self.options.binary, "loadtest", "run", "workload.toml", *flags]
        # It also fails for falling behind its rate, which only makes the run smaller.
        subprocess.run(command, cwd=self.folder, stdout=subprocess.DEVNULL, check=False)
        return int(json.loads((self.folder / "report.json").read_text())["statsd"]["sent"])


class Shardfold(Server):
    def command(self) -> list[str]:
        (self.folder / "config.toml").write_text("[statsd]\nflush_open_windows = true")
        addresses = [f"--statsd=127.0.0.1:{STATSD_PORT}", f"--http=127.0.0.1:{HTTP_PORT}", "--grpc=127.0.0.1:0"]
        return [str(self.options.binary), "serve", "--config=config.toml", *addresses]

    def measure(self) -> Outcome:
        with self.running():
            sent = self.load()
        cpu_seconds = self.cpu_seconds
        tally = {"filter": {"term": {"metric": TALLY}}, "aggs": {"lines": {"sum": {"field": "count"}}}}
        # A timer has several metrics, of which one stands for it.
        once = {"bool": {"should": [{"bool": {"must_not": {"term": {"type": "histogram"}}}}, wildcard("*.max")]}}
        contexts = {"filter": once, "aggs": {"all": {"cardinality": {"field": "metric", "precision_threshold": 10**7}}}}
        with self.running():
            found = fetch("/series*/_search?size=0", {"aggs": {"tally": tally, "contexts": contexts}})["aggregations"]
        print(f"  shardfold stored {found['contexts']['all']['value'] - 1:,} contexts", file=sys.stderr)
        return Outcome(sent, round(found["tally"]["lines"]["value"]), cpu_seconds)


class Peer(Server):
    @abstractmethod
    def count(self) -> int:
        """The total so far, or 0 if it has none to show."""

    def measure(self) -> Outcome:
        with self.running():
            sent = self.load()
            counted, deadline = 0, time.monotonic() + FLUSH_SECONDS + 2
            while (counted := max(counted, self.count())) < sent and time.monotonic() < deadline:
                time.sleep(0.5)
        return Outcome(sent, counted, self.cpu_seconds)


class Netdata(Peer):
    def command(self) -> list[str]:
        (empty := self.folder / "empty").mkdir()
        places = {"cache": self.folder, "lib": self.folder, "log": self.folder, "home": self.folder}
        places |= dict.fromkeys(["config", "stock config", "plugins", "web"], empty)
        plugins = ["proc", "diskspace", "cgroups", "tc", "idlejitter", "timex", "netdata monitoring"]
        config: dict[str, dict[str, Any]] = {
            "global": {"run as user": "root", "process scheduling policy": "keep", "OOM score": "keep"},
            "directories": places,
            "db": {"mode": "ram", "update every": FLUSH_SECONDS},
            "health": {"enabled": "no"},
            "plugins": dict.fromkeys([*plugins, "enable running new plugins"], "no"),
            "web": {"bind to": f"127.0.0.1:{HTTP_PORT}"},
            "statsd": {"bind to": f"udp:127.0.0.1:{STATSD_PORT}", "create private charts for metrics matching": TALLY},
        }
        with (self.folder / "netdata.conf").open("w") as file:
            for section, keys in config.items():
                print(f"[{section}]", *(f"{key} = {value}" for key, value in keys.items()), sep="\n", file=file)
        return [str(self.options.peers / "usr/sbin/netdata"), "-D", "-c", str(self.folder / "netdata.conf")]

    def count(self) -> int:
        lines = read("/api/v1/allmetrics?format=prometheus&source=as-collected&timestamps=no").splitlines()
        return sum(int(line.split()[-1]) for line in lines if "lines" in line and 'dimension="counter"' in line)


class Collectd(Peer):
    def command(self) -> list[str]:
        root = self.options.peers
        (self.folder / "collectd.conf").write_text(f"""
            Hostname "peer"
            BaseDir "{self.folder}"
            PluginDir "{root}/usr/lib/collectd"
            TypesDB "{root}/usr/share/collectd/types.db"
            Interval {FLUSH_SECONDS}
            LoadPlugin statsd
            LoadPlugin csv
            LoadPlugin match_regex
            <Plugin statsd>
                Host "127.0.0.1"
                Port "{STATSD_PORT}"
            </Plugin>
            <Plugin csv>
                DataDir "{self.folder}"
            </Plugin>
            <Chain "PreCache">
                <Rule>
                    <Match "regex">
                        TypeInstance "^{TALLY}$"
                    </Match>
                    Target "return"
                </Rule>
                Target "stop"
            </Chain>
        """)
        return [str(root / "usr/sbin/collectd"), "-f", "-C", str(self.folder / "collectd.conf")]

    def is_ready(self) -> bool:
        return True

    def count(self) -> int:
        rows = [row for file in self.folder.glob("peer/statsd/*") for row in file.read_text().splitlines()[1:]]
        return max((int(row.split(",")[1]) for row in rows), default=0)


def wildcard(metric: str) -> dict[str, Any]:
    return {"wildcard": {"metric": metric}}


def read(path: str, body: bytes | None = None) -> str:
    with build_opener(ProxyHandler({})).open(Request(f"http://127.0.0.1:{HTTP_PORT}{path}", body)) as answer:
        return str(answer.read().decode())


def fetch(path: str, body: dict[str, Any]) -> Any:
    return json.loads(read(path, json.dumps(body).encode()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=lambda path: Path(path).resolve(), required=True)
    parser.add_argument("--peers", type=Path, required=True, help="where the Debian packages are unpacked")
    parser.add_argument("--contexts", type=int, default=100_000)
    parser.add_argument("--rate", type=int, default=500_000, help="lines a second")
    parser.add_argument("--seconds", type=int, default=60, help="of each run")
    parser.add_argument("--rounds", type=int, default=1)
    options = parser.parse_args()

    kinds: list[type[Server]] = [Shardfold, Netdata, Collectd]
    speeds: dict[str, list[float]] = {kind.__name__.lower(): [] for kind in kinds}
    print(f"{'server':<10}{'sent':>14}{'counted':>14}{'CPU seconds':>14}{'lines/CPU-s':>14}")
    for kind in kinds * options.rounds:
        with tempfile.TemporaryDirectory(prefix="statsd-") as folder:
            name, outcome = kind.__name__.lower(), kind(Path(folder), options).measure()
        row = f"{outcome.sent:>14,}{outcome.counted:>14,}{outcome.cpu_seconds:>14.2f}{outcome.speed():>14,.0f}"
        print(f"{name:<10}{row}", flush=True)
        if not 0 < outcome.counted <= outcome.sent:
            sys.exit(f"{name}'s count cannot be right")
        speeds[name].append(outcome.speed())
    medians = {name: statistics.median(runs) for name, runs in speeds.items()}
    ours, fastest = medians.pop("shardfold"), max(medians, key=lambda name: medians[name])
    print(f"shardfold takes {ours / medians[fastest]:.2f} times the lines per CPU-second of {fastest}")


if __name__ == "__main__":
    main()
