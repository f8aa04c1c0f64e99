"""Thirty days of a web service's events. The draws come in a fixed order, so a seed always gives the same rows."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from questions import DAY_MS
from suites import Schema, typed

END_MS = 1_774_915_200_000
"""2026-03-31T00:00Z. The clocks change in New York during the month before."""
START_MS = END_MS - 30 * DAY_MS
BATCH_ROWS = 1_000_000

PROPERTIES = typed(
    date="ts",
    keyword="service host region level method path user error_code tags",
    integer="status",
    long="bytes",
    double="latency",
    text="message",
)
SCHEMA = Schema(
    """path String, user String, error_code LowCardinality(Nullable(String)), tags Array(LowCardinality(String)),
    status Int32, bytes Int64, latency Float64, message String,
    INDEX by_word message TYPE text(tokenizer = splitByNonAlpha), INDEX by_user user TYPE bloom_filter GRANULARITY 1""",
    ["service", "host", "region", "level", "method"],
)

STATUSES = (200, 304, 201, 404, 302, 204, 401, 400, 500, 403, 429, 502, 503, 504)
SENTENCES = [
    "request completed",
    "cache hit for key",
    "cache miss fetching from origin",
    "user signed in with token",
    "slow query on replica",
    "upstream timeout while reading response",
    "connection reset by peer",
    "payment declined by issuer",
]


def name(prefix: str, rank: int) -> str:
    """Scrambles the rank, so that the order of names says nothing about their frequency."""
    return prefix + format(rank * 2_654_435_761 & 0xFFFF_FFFF, "08x")


class Zipf:
    """Values of which the nth is drawn in proportion to n ** -exponent."""

    def __init__(self, values: pa.Array, exponent: float) -> None:
        self.values = values
        self.edges = (np.arange(1, len(values) + 1) ** -exponent).cumsum()

    @classmethod
    def of_names(cls, prefix: str, count: int, exponent: float) -> "Zipf":
        return cls(pa.array(name(prefix, rank) for rank in range(count)), exponent)

    def ranks(self, random: np.random.Generator, count: int) -> NDArray[np.intp]:
        return np.asarray(self.edges.searchsorted(self.edges[-1] * random.random(count)))

    def draw(self, random: np.random.Generator, count: int) -> pa.Array:
        return self.values.take(self.ranks(random, count))


class EventRows:
    def __init__(self, rows: int, seed: int, *, in_time_order: bool) -> None:
        self.rows, self.in_time_order, self.random = rows, in_time_order, np.random.default_rng(seed)
        self.keywords = {
            "service": Zipf.of_names("svc-", 50, 1.0),
            "host": Zipf.of_names("host-", 2_000, 0.4),
            "region": Zipf.of_names("region-", 12, 0.8),
            "level": Zipf(pa.array(["info", "debug", "warn", "error", "fatal"]), 2.2),
            "method": Zipf(pa.array(["GET", "POST", "PUT", "DELETE", "HEAD", "PATCH"]), 2.0),
            "path": Zipf.of_names("/api/v1/items/", 100_000, 0.9),
            "user": Zipf.of_names("u", max(100, rows // 10), 0.5),
        }
        self.tags, self.error_codes = Zipf.of_names("tag-", 30, 1.0), Zipf.of_names("E", 200, 1.1)
        self.statuses, self.sentences = Zipf(pa.array(STATUSES, pa.int32()), 1.8), Zipf(pa.array(SENTENCES), 1.7)
        self.messages = pa.array(f"{sentence} id{number}" for sentence in SENTENCES for number in range(1_000))
        self.schema = self._batch(range(1)).schema

    def write(self, path: Path, count: int) -> None:
        with pq.ParquetWriter(path, self.schema) as file:
            for batch in self._batches(count):
                file.write_table(batch)

    def _batches(self, count: int) -> Iterator[pa.Table]:
        return (self._batch(range(count)[first : first + BATCH_ROWS]) for first in range(0, count, BATCH_ROWS))

    def _batch(self, numbers: range) -> pa.Table:
        random, count = self.random, len(numbers)
        times, tags = self._times(numbers), self._tag_lists(count)
        columns = {"ts": times} | {field: words.draw(random, count) for field, words in self.keywords.items()}
        codes = self.error_codes.ranks(random, count)
        columns["error_code"] = self.error_codes.values.take(pa.array(codes, mask=random.random(count) > 0.03))
        columns["tags"] = tags
        columns["status"] = self.statuses.draw(random, count)
        columns["bytes"] = random.lognormal(8, 1.3, count).astype(np.int64)
        columns["latency"] = pa.array(random.lognormal(3.5, 1.0, count).round(3))
        sentences = self.sentences.ranks(random, count)
        columns["message"] = self.messages.take(1_000 * sentences + random.integers(1_000, size=count))
        return pa.table(columns)

    def _times(self, numbers: range) -> NDArray[np.int64]:
        if not self.in_time_order:
            return self.random.integers(START_MS, END_MS, len(numbers))
        arrivals = (np.arange(numbers.start, numbers.stop) * ((END_MS - START_MS) / self.rows)).astype(np.int64)
        lateness = self.random.exponential(2_000, len(numbers)).astype(np.int64)
        return np.asarray(START_MS + (arrivals - lateness).clip(min=0))

    def _tag_lists(self, count: int) -> pa.Array:
        """Up to three tags a row: a skewed first one, then every seventh after it."""
        lengths = self.random.integers(4, size=count)
        candidates = (self.tags.ranks(self.random, count)[:, None] + [0, 7, 14]) % len(self.tags.values)
        chosen = candidates[np.arange(3) < lengths[:, None]]
        return pa.ListArray.from_arrays(np.append(0, lengths.cumsum()).astype(np.int32), self.tags.values.take(chosen))
