"""Checks that random SQL on the flights gives DuckDB's answers, with pushdown on and off."""

import math
import sys
from argparse import ArgumentParser
from contextlib import ExitStack
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import Any

from databases import DuckDB
from engine import EngineError
from main import build, positive, resolved
from measure import Bench
from questions import ROUNDING, Row
from servers import Shardfold
from sql import ShardfoldSql
from suites import Files, flights, quoted

ALL_FLIGHTS = 336_776
WORDS = {
    "carrier": ["UA", "AA", "DL", "B6", "OO", "ZZ"],
    "origin": ["JFK", "LGA", "EWR"],
    "dest": ["ATL", "ORD", "LAX", "BOS", "SJU", "LEX"],
    "tailnum": ["N725MQ", "N14228", "N3"],
}
NUMBERS = {"dep_delay": 90, "arr_delay": 90, "air_time": 400, "distance": 2_500, "flight": 2_000}
SIGNS = ["=", "<>", "<", "<=", ">", ">="]
COMPUTED_KEYS = [
    "flight",
    "floor(dep_delay / 30.0) * 30",
    "epoch_ms(date_trunc('month', ts))",
    "epoch_ms(date_trunc('day', ts))",
    "CAST(extract(hour FROM ts) AS INT)",
    "substr(dest, 1, 1)",
    "arr_delay > 15",
    "CASE WHEN distance < 500 THEN 'short' WHEN distance < 1500 THEN 'medium' ELSE 'long' END",
]
EXACT_MEASURES = [
    "count({})",
    "count(DISTINCT {})",
    "sum({})",
    "min({})",
    "max({})",
    "count(CASE WHEN {} > 20 THEN 1 END)",
]
OTHER_MEASURES = ["avg({})", "avg({})", "stddev_pop({})", "var_samp({})", "median({} * 1.0)", "avg({} - distance)"]


def main() -> None:
    parser = ArgumentParser(prog="benches/compare/run --sql-check", description=__doc__)
    parser.add_argument("--queries", type=positive, default=200, help="default: 200")
    parser.add_argument("--seed", type=positive, default=1, help="default: 1")
    parser.add_argument("--rows", type=positive, default=ALL_FLIGHTS, help="default: every flight")
    parser.add_argument("--binary", type=resolved, help="a shardfold executable (default: build a release)")
    options = parser.parse_args()
    with ExitStack() as running:
        files = Files(Path(running.enter_context(TemporaryDirectory())))
        flights.generate(files, options.rows, options.seed)
        server, duck = (
            Shardfold(files.folder / "ours", 3, options.binary or build(), None),
            DuckDB("duckdb", files.folder),
        )
        running.callback(server.stop)
        Bench(flights.SUITE, files, options.rows, 1, False, None).prepare(server, afresh=True)
        running.callback(duck.stop)
        duck.start()
        duck.execute(
            f"CREATE TABLE data AS SELECT * REPLACE (to_timestamp(ts / 1000) AS ts) FROM {quoted(files.table)}"
        )
        ours, random = ShardfoldSql(server), Random(options.seed)
        queries = [query(random) for _ in range(options.queries)]
        wrong = sum(not agrees(sql, ours, duck) for sql in queries)
        pushed = sum("ShardAggregation" in str(ours.execute(f"EXPLAIN {respelt(sql)}")) for sql in queries)
    print(f"{len(queries) - wrong} of {len(queries)} queries agree; {pushed} aggregate on the shards")
    sys.exit(wrong > 0)


def agrees(sql: str, ours: ShardfoldSql, duck: DuckDB) -> bool:
    exact = duck.execute(sql)
    for pushdown in (True, False):
        try:
            fault = difference(ours.execute(respelt(sql), pushdown=pushdown), exact)
        except EngineError as error:
            fault = str(error)
        if fault:
            print(f"{sql}\n  with pushdown {'on' if pushdown else 'off'}: {fault}", flush=True)
            return False
    return True


def respelt(sql: str) -> str:
    for unit in ("month", "day"):
        sql = sql.replace(f"epoch_ms(date_trunc('{unit}', ts))", f"CAST(date_trunc('{unit}', ts) AS BIGINT)")
    return sql


def difference(given: list[Row], exact: list[Row]) -> str | None:
    if len(given) != len(exact):
        return f"{len(given)} rows, not {len(exact)}"
    pairs = zip(given, exact, strict=True)
    return next((f"{ours}, not {theirs}" for ours, theirs in pairs if not all(map(is_same, ours, theirs))), None)


def is_same(ours: Any, theirs: Any) -> bool:
    if isinstance(ours, float) and theirs is not None:
        return math.isclose(ours, theirs, rel_tol=ROUNDING, abs_tol=ROUNDING)
    return bool(ours == theirs)


def query(random: Random) -> str:
    """Its order leaves no ties."""
    where = f"WHERE {condition(random, 2)}" if random.random() < 0.8 else ""
    if random.random() < 0.1:
        columns = ", ".join(random.sample([*WORDS, *NUMBERS], 3))
        return f"SELECT {random.choice(['', 'DISTINCT '])}{columns} FROM data {where} ORDER BY 1 DESC, 2, 3 LIMIT 50"
    keys = random.sample([*WORDS, *(COMPUTED_KEYS if random.random() < 0.4 else ())], random.choice([0, 1, 1, 1, 2, 2]))
    measures = [random.choice(forms).format(random.choice([*NUMBERS])) for forms in (EXACT_MEASURES, OTHER_MEASURES)]
    shown = [f"{key} AS k{place}" for place, key in enumerate(keys)] + ["count(*) AS n"]
    shown += [f"{measure} AS m{place}" for place, measure in enumerate(measures)]
    sql = f"SELECT {', '.join(shown)} FROM data {where}"
    if not keys:
        return sql
    names = [f"k{place}" for place in range(len(keys))]
    sql += f" GROUP BY {', '.join(keys)}" + random.choice(["", "", "", " HAVING count(*) > 40"])
    if random.random() < 0.15:
        sql = f"SELECT *, rank() OVER (ORDER BY n DESC), sum(n) OVER (PARTITION BY k0) FROM ({sql}) AS groups"
    order = [*random.choice([[], ["n DESC"], ["m0"], ["m0 DESC", "n"]]), *names]
    return f"{sql} ORDER BY {', '.join(order)} {random.choice(['', 'LIMIT 10', 'LIMIT 25 OFFSET 5'])}"


def condition(random: Random, depth: int) -> str:
    (word, words), (number, most) = random.choice([*WORDS.items()]), random.choice([*NUMBERS.items()])
    sign, negation, bound = random.choice(SIGNS), random.choice(["", "", "NOT "]), random.randint(-10, most)
    if depth and random.random() < 0.5:
        return (
            f"{negation}({condition(random, depth - 1)} {random.choice(['AND', 'OR'])} {condition(random, depth - 1)})"
        )
    return random.choice(
        [
            f"{number} {sign} {bound}",
            f"{number} {sign} {bound}.5",
            f"{number} {negation}BETWEEN {bound} AND {bound + most // 3}",
            f"{word} {sign} '{random.choice(words)}'",
            f"{word} {negation}IN ({', '.join(map(repr, words[1:]))})",
            f"{word} {negation}LIKE '{random.choice(words)[:2]}%'",
            f"{random.choice([word, number])} IS {negation}NULL",
            f"ts {random.choice(SIGNS[2:])} '2013-{random.randint(1, 12):02}-{random.randint(1, 28):02} 09:00:00'",
            random.choice([f"arr_delay {sign} dep_delay", "distance > (SELECT avg(distance) FROM data)"]),
        ]
    )


if __name__ == "__main__":
    main()
