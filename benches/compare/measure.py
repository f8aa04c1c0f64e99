"""The measurements: loading, warm queries, first runs and starts."""

import shutil
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import psutil

from databases import DuckDB
from engine import Engine, EngineError
from questions import Question, Row, Search
from servers import Server
from suites import Files, Suite

T = TypeVar("T")

WARM_UP_MS = 1_000
MAX_WARM_UP_RUNS = 49
STARTS = 3
IDLE_PERCENT = 10
MAX_IDLE_WAIT_SECONDS = 600


@dataclass
class Timing:
    ms: float | None = None
    is_right: bool | None = None
    """`None` if there is no exact answer to compare with."""
    error: str | None = None

    @property
    def is_faulty(self) -> bool:
        return self.error is not None or self.is_right is False


@dataclass
class Ingest:
    documents_per_second: float
    disk_bytes: int


@dataclass
class Bench:
    """One suite at one size."""

    suite: Suite
    files: Files
    rows: int
    runs: int
    needs_idle: bool
    reference: DuckDB | None

    def prepare(self, engine: Engine, *, afresh: bool) -> Ingest | None:
        """Starts the engine, and loads it unless an earlier run has."""
        mark, ingest = engine.folder.with_suffix(".loaded"), None
        if afresh or not mark.exists():
            mark.unlink(missing_ok=True)
            shutil.rmtree(engine.folder, ignore_errors=True)
            engine.folder.mkdir()
            engine.start()
            ingest = self._load(engine)
        else:
            engine.start()
        if (count := engine.count()) != self.rows:
            raise EngineError(f"{engine.name} holds {count:,} rows, not {self.rows:,}; --ingest loads it again")
        mark.touch()
        return ingest

    def exact(self, question: Question | Search, *runs: int) -> dict[int, list[Row]]:
        if self.reference is None or isinstance(question, Search):
            return {}
        return {run: self.reference.exact_answer(question, run) for run in runs}

    def warm(self, engine: Engine, question: Question | Search, exact: dict[int, list[Row]]) -> Timing:
        """The median after a warm-up. No two runs have the same time window."""
        try:
            spent, first_answer = timed(partial(engine.answer, question, 0))
            for spare in range(1, MAX_WARM_UP_RUNS + 1):
                if spent < WARM_UP_MS:
                    spent += timed(partial(engine.answer, question, self.runs + spare))[0]
            runs = [timed(partial(engine.answer, question, run)) for run in range(1, self.runs + 1)]
        except EngineError as error:
            return Timing(error=str(error))
        answers = {0: first_answer, self.runs: runs[-1][1]}
        return Timing(statistics.median(ms for ms, _ in runs), verdict(question, answers, exact))

    def first(self, server: Server, question: Question | Search, *, restart: bool) -> Timing:
        if restart:
            server.stop()
            server.start()
            self.wait_until_idle()
        try:
            ms, answer = timed(partial(server.answer, question, 0))
        except EngineError as error:
            return Timing(error=str(error))
        return Timing(ms, verdict(question, {0: answer}, self.exact(question, 0)))

    def start_to_answer(self, server: Server, question: Question | Search) -> Timing:
        """From the start of the process to a whole answer, asking every 10 ms."""

        def start_and_ask() -> list[Row]:
            server.launch()
            return server.once_up(partial(server.answer, question, 0))

        starts = []
        for _ in range(STARTS):
            server.stop()
            self.wait_until_idle()
            starts.append(timed(start_and_ask))
        is_right = verdict(question, {0: starts[-1][1]}, self.exact(question, 0))
        return Timing(statistics.median(ms for ms, _ in starts), is_right)

    def wait_until_idle(self) -> None:
        """So that no engine pays for the background work of another."""
        seconds = range(MAX_IDLE_WAIT_SECONDS)
        if self.needs_idle and not any(psutil.cpu_percent(interval=1) < IDLE_PERCENT for _ in seconds):
            raise SystemExit("The machine stays busy. Stop what else runs, or pass --busy to check answers only.")

    def _load(self, engine: Engine) -> Ingest:
        self.wait_until_idle()
        print(f"loading {engine.name}", flush=True)
        ms, _ = timed(partial(engine.load, self.suite, self.files))
        engine.settle()
        self.wait_until_idle()
        return Ingest(self.rows / ms * 1_000, engine.disk_bytes())


def timed(work: Callable[[], T]) -> tuple[float, T]:
    start = time.perf_counter_ns()
    result = work()
    return (time.perf_counter_ns() - start) / 1e6, result


def verdict(question: Question | Search, answers: dict[int, list[Row]], exact: dict[int, list[Row]]) -> bool | None:
    if isinstance(question, Search):
        return None
    return all(question.agrees(answers[run], rows) for run, rows in exact.items())
