"""A persisted aggregation of the events: its reads beside searches, its size, and its cost to ingest."""

import math
import shutil
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from engine import EngineError
from measure import Bench, timed
from questions import DAY_MS, ROUNDING, Json
from servers import Server
from suites.event_rows import END_MS

START_MS = END_MS - 30 * DAY_MS
WARM_UP_RUNS = 3
METRICS: dict[str, Json] = {
    "plain": {
        "latency": {"stats": {"field": "latency"}},
        "bytes": {"sum": {"field": "bytes"}},
        "regions": {"cardinality": {"field": "region"}},
    },
    "sketches": {"latency": {"percentiles": {"field": "latency"}}, "users": {"cardinality": {"field": "user"}}},
}


@dataclass
class Rollup:
    """Thirty days by day, from hourly states."""

    read_ms: float
    search_ms: float
    """The search that the read stands for, which uses the states if that pays."""
    raw_ms: float
    opensearch_ms: float | None
    share_of_index: float


def measure_rollup(bench: Bench, tag: str, ours: Server, opensearch: Server | None) -> Rollup:
    days = {"date_histogram": {"field": "ts", "calendar_interval": "day", "min_doc_count": 1}, "aggs": by_service(tag)}
    search = {"size": 0, "query": {"range": {"ts": {"gte": START_MS, "lt": END_MS}}}, "aggs": {"days": days}}
    path, raw_path = define(ours, tag), "/data/_search?request_cache=false"

    def median(server: Server, path: str, body: Json) -> tuple[float, Any]:
        call: Callable[[], Any] = partial(server.client.call, "POST", path, body)
        runs = [timed(call) for _ in range(WARM_UP_RUNS + bench.runs)][WARM_UP_RUNS:]
        return statistics.median(ms for ms, _ in runs), runs[-1][1]

    try:
        ours.client.call("POST", f"{path}/_run")
        bench.wait_until_idle()
        read_ms, read = median(ours, f"{path}/_read", {"start": START_MS, "end": END_MS, "span": "day"})
        search_ms, searched = median(ours, raw_path, search)
        raw_ms, raw = median(ours, f"{raw_path}&use_persisted=false", search)
        expected = raw["aggregations"]["days"]["buckets"]
        if not (agree(read["buckets"], expected) and agree(searched["aggregations"]["days"]["buckets"], expected)):
            raise EngineError(f"the states of [{tag}] do not give the answer of the documents")
        stored = ours.client.call("GET", path)["size_in_bytes"]
    finally:
        ours.client.call("DELETE", path)
    opensearch_ms = median(opensearch, raw_path, search)[0] if opensearch else None
    return Rollup(read_ms, search_ms, raw_ms, opensearch_ms, stored / ours.disk_bytes())


def measure_load(bench: Bench, tag: str, server: Server) -> float:
    """Documents a second into an empty server, until the aggregation `tag` has stored them all."""

    def load() -> None:
        path = define(server, tag)
        server.load(bench.suite, bench.files)
        server.client.call("POST", f"{path}/_run")

    try:
        server.start()
        bench.wait_until_idle()
        return bench.rows / timed(load)[0] * 1_000
    finally:
        server.stop()
        shutil.rmtree(server.folder, ignore_errors=True)


def by_service(tag: str) -> Json:
    return {"services": {"terms": {"field": "service"}, "aggs": METRICS[tag]}}


def define(server: Server, tag: str) -> str:
    path = f"/_persisted/bench/{tag}"
    server.client.call("PUT", path, {"index": "data", "time_field": "ts", "interval": "1h", "aggs": by_service(tag)})
    return path


def agree(given: Any, expected: Any) -> bool:
    match given, expected:
        case dict(), dict():
            return given.keys() == expected.keys() and all(agree(given[name], expected[name]) for name in given)
        case list(), list():
            return len(given) == len(expected) and all(map(agree, given, expected))
        case float(), float():
            return math.isclose(given, expected, rel_tol=ROUNDING)
        case _:
            return bool(given == expected)
