"""A question is described once, as groups and metrics. That gives its search, its SQL twin and its rows.

SQL may hold `$name(first; second)`, which each database spells in its own way.
"""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

Json = dict[str, Any]
Row = tuple[Any, ...]
"""A bucket's keys, its count, then its metrics."""

DAY_MS = 86_400_000
ROUNDING = 1e-9
ZONE = "America/New_York"


@dataclass(frozen=True)
class Condition:
    query: Json
    sql: str


@dataclass(frozen=True)
class Metric:
    request: Json
    sql: str
    read: Callable[[Json], list[Any]] = lambda answer: [answer["value"]]
    columns: int = 1
    tolerance: float = ROUNDING


@dataclass(frozen=True)
class Group:
    request: Json
    keys: Sequence[str]
    limit: int | None = None
    """How many buckets are shown, unless all are."""
    order: Sequence[str] = ("n DESC",)
    """SQL, in which `n` is the count and `m0` the first metric. Keys break ties."""
    condition: str | None = None
    """Leaves out the rows without a key."""
    join: str = ""


@dataclass(frozen=True)
class Search:
    """A request that is timed as it is, without a twin to check it."""

    name: str
    aggs: Json
    opensearch_aggs: Json

    def body(self, engine: str, _run: int) -> Json:
        return {"aggs": self.opensearch_aggs if engine == "opensearch" else self.aggs}

    def rows(self, _aggregations: Json) -> list[Row]:
        return []


@dataclass(frozen=True)
class Question:
    name: str
    groups: Sequence[Group] = ()
    metrics: Sequence[Metric] = ()
    where: Sequence[Condition] = ()
    days: int | None = None
    """Only the last days of the data. The window moves with each run, as a dashboard's does."""
    end_ms: int = 0

    def body(self, _engine: str, run: int) -> Json:
        aggs = {f"m{place}": metric.request for place, metric in enumerate(self.metrics)}
        for group in reversed(self.groups):
            aggs = {"g": group.request | ({"aggs": aggs} if aggs else {})}
        match [condition.query for condition in self._conditions(run)]:
            case []:
                return {"query": {"match_all": {}}, "aggs": aggs}
            case [only]:
                return {"query": only, "aggs": aggs}
            case several:
                return {"query": {"bool": {"filter": several}}, "aggs": aggs}

    def rows(self, aggregations: Json) -> list[Row]:
        return list(self._leaves(aggregations, len(self.groups), ()))

    def sql(self, dialect: Mapping[str, str], run: int) -> str:
        def spell(call: re.Match[str]) -> str:
            return dialect[call[1]].format(*call[2].split("; "))

        return re.sub(r"\$(\w+)\(([^()]*)\)", spell, self._select(run))

    def agrees(self, given: list[Row], exact: list[Row]) -> bool:
        """Keys and counts must be equal, metrics within their tolerance, and a top list in the same order."""
        exact_columns = sum(len(group.keys) for group in self.groups) + bool(self.groups)
        tolerances = [metric.tolerance for metric in self.metrics for _ in range(metric.columns)]
        if not self._is_top_list():
            given, exact = (sorted(rows, key=lambda row: row[:exact_columns]) for rows in (given, exact))

        def same(ours: Row, theirs: Row) -> bool:
            pairs = zip(ours[exact_columns:], theirs[exact_columns:], tolerances, strict=True)
            return ours[:exact_columns] == theirs[:exact_columns] and all(_is_close(*pair) for pair in pairs)

        return len(given) == len(exact) and all(map(same, given, exact))

    def _is_top_list(self) -> bool:
        return len(self.groups) == 1 and self.groups[0].limit is not None

    def _conditions(self, run: int) -> list[Condition]:
        if self.days is None:
            return list(self.where)
        end = self.end_ms - 1_000_003 - run * 60_013
        start = end - self.days * DAY_MS
        window = Condition({"range": {"ts": {"gte": start, "lt": end}}}, f"$since({start}) AND $before({end})")
        return [*self.where, window]

    def _select(self, run: int) -> str:
        keys = [key for group in self.groups for key in group.keys]
        names = [f"k{place}" for place in range(len(keys))]
        columns = [f"{key} AS {name}" for key, name in zip(keys, names, strict=True)] + ["count(*) AS n"] * bool(keys)
        columns += [f"{metric.sql} AS m{place}" for place, metric in enumerate(self.metrics)]
        conditions = [condition.sql for condition in self._conditions(run)]
        conditions += [group.condition for group in self.groups if group.condition]
        ending = f"GROUP BY {', '.join(names)}" if keys else ""
        match self.groups:
            case [only] if only.limit:
                ending += f" ORDER BY {', '.join([*only.order, *names])} LIMIT {only.limit}"
            case [outer, inner] if inner.limit:
                ranking = f"PARTITION BY k0 ORDER BY {', '.join([*inner.order, 'k1'])}"
                ending += f" QUALIFY row_number() OVER ({ranking}) <= {inner.limit}"
                if outer.limit:
                    leaders = replace(self, groups=[outer], metrics=())._select(run)
                    conditions.append(f"{keys[0]} IN (SELECT k0 FROM ({leaders}))")
            case groups if any(group.limit for group in groups):
                raise NotImplementedError(f"{self.name}: SQL for top lists needs one group, or two that end with one")
        source = " ".join(["data", *(group.join for group in self.groups)])
        return f"SELECT {', '.join(columns)} FROM {source} WHERE {' AND '.join(conditions) or 'true'} {ending}"

    def _leaves(self, parent: Json, depth: int, keys: Row) -> Iterator[Row]:
        if depth == 0:
            values = [value for place, metric in enumerate(self.metrics) for value in metric.read(parent[f"m{place}"])]
            yield (*keys, parent["doc_count"], *values) if keys else tuple(values)
            return
        for bucket in parent["g"]["buckets"]:
            key = bucket["key"]
            parts = key.values() if isinstance(key, dict) else key if isinstance(key, list) else (key,)
            if bucket["doc_count"]:
                yield from self._leaves(bucket, depth - 1, (*keys, *parts))


def _is_close(given: float | None, exact: float | None, tolerance: float) -> bool:
    return given is exact if given is None or exact is None else math.isclose(given, exact, rel_tol=tolerance)
