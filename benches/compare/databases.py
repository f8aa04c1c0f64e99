"""DuckDB and ClickHouse, inside this process and set up as their manuals advise."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

import chdb.session
import duckdb
import orjson

from engine import Engine, EngineError
from questions import ZONE, Question, Row, Search
from suites import Files, Suite, quoted


class Database(Engine):
    dialect: Mapping[str, str]
    connection: Any = None

    @abstractmethod
    def execute(self, sql: str) -> list[Row]: ...

    def stop(self) -> None:
        if self.connection is not None:
            self.connection.close()
            self.connection = None

    def version(self) -> str:
        return str(self.execute("SELECT version()")[0][0]).removeprefix("v")

    def count(self) -> int:
        return int(self.execute("SELECT count(*) FROM data")[0][0])

    def answer(self, question: Question | Search, run: int) -> list[Row]:
        assert isinstance(question, Question)
        return spread_quantiles(self.execute(question.sql(self.dialect, run)))


class DuckDB(Database):
    """Also the source of the exact answers."""

    dialect = {
        "since": "ts >= {0}",
        "before": "ts < {0}",
        "hour": "ts // 3600000 * 3600000",
        "minutes": "ts // ({0} * 60000) * ({0} * 60000)",
        **{unit: f"epoch_ms(date_trunc('{unit}', to_timestamp(ts / 1000)))" for unit in ("day", "week", "month")},
        "quotient": "divide({0}, {1})",
        "has_word": "contains({0})",
        "each_item": ", unnest({0}) AS items(item)",
        "quantiles": "approx_quantile({0}, [{1}])",
        "distinct": "approx_count_distinct({0})",
    }
    exact_dialect = dialect | {"quantiles": "quantile_cont({0}, [{1}])", "distinct": "count(DISTINCT {0})"}

    def start(self) -> None:
        self.connection = duckdb.connect(self.folder / "rows.duckdb")
        self.execute(f"SET TimeZone = '{ZONE}'; SET enable_progress_bar = false")

    def load(self, suite: Suite, files: Files) -> None:
        assert suite.schema
        source = f"read_parquet({quoted(files.table)})"
        for field in suite.schema.few_valued:
            self.execute(f"CREATE TYPE {field}_enum AS ENUM (SELECT DISTINCT {field} FROM {source} ORDER BY ALL)")
        casts = ", ".join(f"CAST({field} AS {field}_enum) AS {field}" for field in suite.schema.few_valued)
        self.execute(f"CREATE TABLE data AS SELECT * REPLACE ({casts}) FROM {source}; CHECKPOINT")

    def settle(self) -> None:
        """The load leaves nothing to do."""

    def exact_answer(self, question: Question, run: int) -> list[Row]:
        return spread_quantiles(self.execute(question.sql(self.exact_dialect, run)))

    def execute(self, sql: str) -> list[Row]:
        try:
            return list(self.connection.execute(sql).fetchall())
        except duckdb.Error as error:
            raise EngineError(error) from error


class ClickHouse(Database):
    dialect = {
        "since": "t >= fromUnixTimestamp64Milli(toInt64({0}))",
        "before": "t < fromUnixTimestamp64Milli(toInt64({0}))",
        "hour": "toUnixTimestamp(toStartOfHour(t)) * 1000",
        "minutes": "toUnixTimestamp(toStartOfInterval(t, INTERVAL {0} MINUTE)) * 1000",
        "day": f"toUnixTimestamp(toStartOfDay(t, '{ZONE}')) * 1000",
        "week": f"toUnixTimestamp(toDateTime(toMonday(t, '{ZONE}'), '{ZONE}')) * 1000",
        "month": f"toUnixTimestamp(toDateTime(toStartOfMonth(t, '{ZONE}'), '{ZONE}')) * 1000",
        "quotient": "intDiv({0}, {1})",
        "has_word": "hasToken({0})",
        "each_item": "ARRAY JOIN {0} AS item",
        "quantiles": "quantilesBFloat16({1})({0})",
        "distinct": "uniq({0})",
    }

    def start(self) -> None:
        self.connection = chdb.session.Session(str(self.folder))
        self.execute("SET use_query_condition_cache = 0, output_format_json_quote_64bit_integers = 0")

    def load(self, suite: Suite, files: Files) -> None:
        assert suite.schema
        columns = [f"{field} LowCardinality(String)" for field in suite.schema.few_valued]
        columns = ["t DateTime64(3, 'UTC')", *columns, suite.schema.clickhouse_columns]
        self.execute(f"CREATE TABLE data ({', '.join(columns)}) ENGINE MergeTree ORDER BY t")
        fields = ", ".join(field for field in suite.properties if field != "ts")
        rows = f"SELECT fromUnixTimestamp64Milli(ts), {fields} FROM file({quoted(files.table)})"
        self.execute(f"INSERT INTO data (t, {fields}) {rows}")

    def settle(self) -> None:
        self.execute("OPTIMIZE TABLE data FINAL")

    def disk_bytes(self) -> int:
        return int(self.execute("SELECT sum(bytes_on_disk) FROM system.parts WHERE table = 'data' AND active")[0][0])

    def execute(self, sql: str) -> list[Row]:
        try:
            output = self.connection.query(sql, "JSONCompactEachRow").bytes()
        except RuntimeError as error:
            raise EngineError(error) from error
        return [tuple(row) for row in map(orjson.loads, output.splitlines())]


def spread_quantiles(rows: list[Row]) -> list[Row]:
    """Quantiles come as one list, in the last column."""
    return [row[:-1] + tuple(row[-1]) for row in rows] if rows and isinstance(rows[0][-1], list) else rows
