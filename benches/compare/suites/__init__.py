"""A suite is data with its questions. Each module here defines one."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import duckdb

from questions import Json, Question, Search


@dataclass(frozen=True)
class Files:
    """Where a suite's data is written."""

    folder: Path

    @property
    def table(self) -> Path:
        """The final rows, for the SQL engines."""
        return self.folder / "rows.parquet"

    def bulk(self, stage: int) -> Path:
        return self.folder / f"stage-{stage}.ndjson"

    def stages(self) -> list[Path]:
        """Lines for `_bulk`. Each stage is acknowledged in full before the next is sent."""
        return sorted(self.folder.glob("stage-*.ndjson"))


@dataclass(frozen=True)
class Schema:
    """How the SQL engines hold the rows."""

    clickhouse_columns: str
    few_valued: Sequence[str]
    """Stored as dictionaries, and left out of `clickhouse_columns`."""


@dataclass(frozen=True)
class Suite:
    generate: Callable[[Files, int, int], None]
    """Takes the number of rows and the seed."""
    properties: Json
    schema: Schema | None
    questions: Sequence[Question | Search]
    default_rows: int = 10_000_000


def ending_at(end_ms: int, *questions: Question) -> list[Question]:
    return [replace(question, end_ms=end_ms) for question in questions]


def typed(**fields_by_type: str) -> Json:
    return {field: {"type": kind} for kind, fields in fields_by_type.items() for field in fields.split()}


def documents(table: Path) -> Iterator[str]:
    """The JSON of each row, in order."""
    with duckdb.connect() as database:
        texts = database.execute(f"SELECT to_json(document) FROM read_parquet({quoted(table)}) AS document")
        while batch := texts.fetchmany(100_000):
            yield from (text for (text,) in batch)


def quoted(path: Path) -> str:
    return "'" + str(path).replace("'", "''") + "'"


def write_bulk(path: Path, sources: Iterable[str], ids: Iterable[int] | None = None) -> None:
    with path.open("w", encoding="utf-8") as file:
        if ids is None:
            file.writelines(f'{{"index":{{}}}}\n{source}\n' for source in sources)
        else:
            pairs = zip(ids, sources, strict=True)
            file.writelines(f'{{"index":{{"_id":"{number}"}}}}\n{source}\n' for number, source in pairs)
