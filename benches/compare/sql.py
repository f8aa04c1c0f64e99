"""shardfold, asked in SQL."""

import re
from dataclasses import replace

from engine import Engine
from questions import ZONE, Group, Question, Row, Search
from report import OURS_IN_SQL
from servers import Shardfold
from suites import Files, Suite

DIALECT = {
    "since": "ts >= {0}",
    "before": "ts < {0}",
    "minutes": "CAST(date_bin(INTERVAL '{0} minutes', ts) AS BIGINT)",
    **{unit: f"CAST(date_trunc('{unit}', ts) AS BIGINT)" for unit in ("hour", "day", "week", "month")},
    "quotient": "{0} / {1}",
    "has_word": "matches({0})",
    "quantiles": "quantiles({0}: {1})",
    "distinct": "approx_distinct({0})",
}


class ShardfoldSql(Engine):
    """Uses the process and the data of `server`, so that its times compare with those of `_search`."""

    def __init__(self, server: Shardfold) -> None:
        super().__init__(OURS_IN_SQL, server.folder.with_name(f"{server.folder.name}-sql"))
        self.server = server

    def start(self) -> None:
        """The server does."""

    def stop(self) -> None:
        """The server does."""

    def load(self, suite: Suite, files: Files) -> None:
        """The server does."""

    def settle(self) -> None:
        """The server does."""

    def version(self) -> str:
        return self.server.version()

    def count(self) -> int:
        return int(self.execute("SELECT count(*) FROM data")[0][0])

    def answer(self, question: Question | Search, run: int) -> list[Row]:
        assert isinstance(question, Question)
        sql = replace(question, groups=[without_join(group) for group in question.groups]).sql(DIALECT, run)
        return self.execute(re.sub(r"quantiles\((\w+): ([^)]*)\)", one_call_for_each_quantile, sql))

    def execute(self, sql: str, *, pushdown: bool = True) -> list[Row]:
        answer = self.server.client.call("POST", "/_sql", {"query": sql, "time_zone": ZONE, "pushdown": pushdown})
        return [tuple(row) for row in answer["rows"]]


def without_join(group: Group) -> Group:
    """The shards group by each of a field's values by themselves."""
    if not group.join:
        return group
    field = group.request["terms"]["field"]
    return replace(group, keys=[field], join="", condition=f"{field} IS NOT NULL")


def one_call_for_each_quantile(call: re.Match[str]) -> str:
    return ", ".join(f"approx_percentile_cont({call[1]}, {quantile})" for quantile in call[2].split(", "))
