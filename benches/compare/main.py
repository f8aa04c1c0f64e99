"""Times the same aggregations on shardfold and its peers, on this machine, and checks every answer."""

import os
import platform
import shutil
import signal
import subprocess
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from contextlib import ExitStack
from pathlib import Path

import orjson
import psutil

from databases import ClickHouse, DuckDB
from engine import Engine, EngineError
from measure import Bench, Timing
from persisted import METRICS, measure_load, measure_rollup
from questions import Question, Search
from report import Report, cell
from servers import Cluster, OpenSearch, Server, Shardfold
from sql import ShardfoldSql
from suites import Files, events, flights, orders, shuffled

PROJECT = Path(__file__).resolve().parents[2]
SUITES = {"events": events.SUITE, "flights": flights.SUITE, "shuffled": shuffled.SUITE, "orders": orders.SUITE}
PEERS = ["opensearch", "clickhouse", "duckdb"]


def main() -> None:
    options = parse_options()
    # Unwinding stops the servers.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    options.binary = options.binary or build()
    faults = []
    for name in options.suites:
        if questions := [one for one in SUITES[name].questions if not options.only or one.name in options.only]:
            faults += compare(name, questions, options).faults()
    if faults:
        sys.exit(f"shardfold failed, or gave a wrong answer, on {', '.join(faults)}")


def parse_options() -> Namespace:
    parser = ArgumentParser(prog="benches/compare/run", description=__doc__)
    add = parser.add_argument
    add("--suites", nargs="+", choices=SUITES, default=["events"], help="the data and its queries (default: events)")
    add("--rows", type=positive, help="default: 10,000,000, and 1,000,000 orders")
    add("--shards", type=positive, default=2, help="default: 2")
    add("--seed", type=positive, default=1, help="default: 1")
    add("--runs", type=positive, default=9, help="timed runs of each query (default: 9)")
    add("--only", nargs="+", metavar="QUERY", help="leave out the other queries")
    add("--peers", nargs="*", choices=[*PEERS, "cluster"], default=PEERS, help="default: all but cluster")
    add("--sql", action="store_true", help="also ask shardfold in SQL")
    add("--ingest", action="store_true", help="load afresh, for the ingest rate and the size on disk")
    add("--first-run", nargs="?", choices=["each", "once"], const="each", help="restart for each query, or only once")
    add("--startup", action="store_true", help="time from the start of a server to its first answer")
    add("--persisted", action="store_true", help="time persisted aggregations of the events; with --ingest, their cost")
    add("--binary", type=resolved, help="a shardfold executable (default: build a release)")
    add("--memory", help="shardfold's --memory (default: its own)")
    add("--heap", default="4g", help="OpenSearch's heap (default: 4g)")
    add("--work", type=resolved, default=PROJECT / "target" / "compare", help="keeps the peers, data and results")
    add("--busy", action="store_true", help="do not wait for an idle machine; the times then mean little")
    options = parser.parse_args()
    known = {question.name for name in options.suites for question in SUITES[name].questions}
    if unknown := set(options.only or ()) - known:
        parser.error(f"these suites have no query {', '.join(sorted(unknown))}; choose from {', '.join(sorted(known))}")
    return options


def compare(name: str, questions: list[Question | Search], options: Namespace) -> Report:
    suite = SUITES[name]
    rows = options.rows or suite.default_rows
    files = Files(options.work / f"{name}-{rows}-rows-seed-{options.seed}")
    if not (mark := files.folder / "generated").exists():
        print(f"generating {rows:,} rows of {name}", flush=True)
        shutil.rmtree(files.folder, ignore_errors=True)
        files.folder.mkdir(parents=True)
        suite.generate(files, rows, options.seed)
        mark.touch()

    reference = DuckDB("duckdb", files.folder / "duckdb") if suite.schema else None
    bench = Bench(suite, files, rows, options.runs, not options.busy, reference)
    engines = choose_engines(bench, options)
    title = f"{name}: {rows:,} rows in {options.shards} shards" + (", on a busy machine" if options.busy else "")
    report = Report(title, describe_machine(), vars(options))
    selection = "-selected" if options.only else ""
    results = options.work / "results" / f"{name}-{rows}-rows-{options.shards}-shards{selection}"
    results.parent.mkdir(exist_ok=True)
    with ExitStack() as running:
        for engine in dict.fromkeys(filter(None, [*engines, reference])):
            running.callback(engine.stop)
            ingest = bench.prepare(engine, afresh=options.ingest)
            if engine in engines:
                report.versions[engine.name] = engine.version()
                report.ingest |= {engine.name: ingest} if ingest and not isinstance(engine, ShardfoldSql) else {}
        # What was measured is kept even after Ctrl-C.
        running.callback(report.save, results)
        measure(bench, engines, questions, report, options)
        if options.persisted and suite is events.SUITE:
            measure_persisted(bench, engines, report, options)
    print(f"\n{report.markdown()}\nWritten to {results}.md, .json and .svg")
    return report


def choose_engines(bench: Bench, options: Namespace) -> list[Engine]:
    folder, shards = bench.files.folder, options.shards
    ours = Shardfold(folder / f"shardfold-{shards}", shards, options.binary, options.memory)
    engines: list[Engine] = [ours, ShardfoldSql(ours)] if options.sql and bench.reference else [ours]
    if "opensearch" in options.peers:
        engines.append(OpenSearch(folder / f"opensearch-{shards}", shards, options.work / "opensearch", options.heap))
    if "cluster" in options.peers:
        engines.append(Cluster(folder / f"cluster-{shards}", shards, options.binary, options.memory))
    if bench.reference and "clickhouse" in options.peers:
        engines.append(ClickHouse("clickhouse", folder / "clickhouse"))
    if bench.reference and "duckdb" in options.peers:
        engines.append(bench.reference)
    return engines


def measure(
    bench: Bench, engines: list[Engine], questions: list[Question | Search], report: Report, options: Namespace
) -> None:
    def shown(label: str, row: dict[str, Timing]) -> dict[str, Timing]:
        print(f"{label}:", ", ".join(f"{engine} {cell(timing)}" for engine, timing in row.items()), flush=True)
        return row

    bench.wait_until_idle()
    for question in questions:
        exact = bench.exact(question, 0, bench.runs)
        row = {engine.name: bench.warm(engine, question, exact) for engine in engines}
        report.warm[question.name] = shown(question.name, row)

    servers = [engine for engine in engines if isinstance(engine, Server)]
    for question in questions if options.first_run else ():
        restart = options.first_run == "each" or question is questions[0]
        row = {server.name: bench.first(server, question, restart=restart) for server in servers}
        report.first_run[question.name] = shown(f"first {question.name}", row)
    if options.startup:
        row = {server.name: bench.start_to_answer(server, questions[0]) for server in servers}
        report.start_to_answer[questions[0].name] = shown("start to first answer", row)


def measure_persisted(bench: Bench, engines: list[Engine], report: Report, options: Namespace) -> None:
    [ours] = (engine for engine in engines if isinstance(engine, Shardfold))
    opensearch = next((engine for engine in engines if isinstance(engine, OpenSearch)), None)
    for tag in METRICS:
        report.rollups[tag] = measure_rollup(bench, tag, ours, opensearch)
    if options.ingest:
        scratch = Shardfold(bench.files.folder / "shardfold-persisted", options.shards, options.binary, options.memory)
        report.persisted_ingest = measure_load(bench, "plain", scratch)


def build() -> Path:
    command = ["cargo", "build", "--release", "--locked", "--message-format=json-render-diagnostics"]
    messages = subprocess.run(command, cwd=PROJECT, check=True, stdout=subprocess.PIPE).stdout.splitlines()
    return next(Path(path) for message in messages if (path := orjson.loads(message).get("executable")))


def describe_machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    model = next((line.partition(": ")[2] for line in lines if line.startswith("model name")), platform.machine())
    return f"{os.cpu_count()} cores of {model} with {psutil.virtual_memory().total / 2**30:.0f} GiB"


def positive(text: str) -> int:
    if int(text) < 1:
        raise ArgumentTypeError("must be at least 1")
    return int(text)


def resolved(text: str) -> Path:
    return Path(text).resolve()


if __name__ == "__main__":
    try:
        main()
    except (EngineError, OSError, subprocess.SubprocessError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit("interrupted")
