"""One suite's results as Markdown, JSON and a plot."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import geometric_mean

import orjson
from matplotlib import rc_context
from matplotlib.figure import Figure

from measure import Ingest, Timing
from persisted import Rollup

OURS = "shardfold"
OURS_IN_SQL = "shardfold-sql"
STYLES = {
    OURS: ("#1d4ed8", "o"),
    OURS_IN_SQL: ("#1d4ed8", "x"),
    "opensearch": ("#c2410c", "s"),
    "clickhouse": ("#ca8a04", "^"),
    "duckdb": ("#64748b", "D"),
    "cluster": ("#0d9488", "v"),
}

Timings = dict[str, dict[str, Timing]]
"""By question, then by engine."""


@dataclass
class Report:
    title: str
    machine: str
    options: dict[str, object]
    versions: dict[str, str] = field(default_factory=dict)
    ingest: dict[str, Ingest] = field(default_factory=dict)
    warm: Timings = field(default_factory=dict)
    first_run: Timings = field(default_factory=dict)
    start_to_answer: Timings = field(default_factory=dict)
    rollups: dict[str, Rollup] = field(default_factory=dict)
    persisted_ingest: float | None = None
    """Documents a second while a persisted aggregation is kept current."""

    def faults(self) -> list[str]:
        """The questions that shardfold failed or got wrong."""
        rows = [pair for timings in self._sections().values() for pair in timings.items()]
        return sorted(
            {name for name, row in rows if any(row[own].is_faulty for own in row.keys() & {OURS, OURS_IN_SQL})}
        )

    def markdown(self) -> str:
        versions = ", ".join(f"{engine} {version}" for engine, version in self.versions.items())
        blocks = [f"## {self.title}", f"{self.machine}; {versions}. ≠ marks an answer that is not the exact one."]
        if self.ingest:
            rates = ["Documents a second", *(f"{load.documents_per_second:,.0f}" for load in self.ingest.values())]
            sizes = ["Disk, MiB", *(f"{load.disk_bytes / 2**20:,.1f}" for load in self.ingest.values())]
            blocks.append(table(["Load", *self.ingest], [rates, sizes]))
        for heading, timings in self._sections().items():
            rows = [[f"`{name}`", *map(cell, row.values()), factor(speedup(row))] for name, row in timings.items()]
            blocks += [table([heading, *engines(timings), "Speed-up"], rows), summary(timings)]
        if self.rollups:
            header = ["Persisted, ms", "`_read`", "`_search`", "`use_persisted=false`", "opensearch", "Size"]
            blocks.append(table(header, [[tag, *rollup_cells(rollup)] for tag, rollup in self.rollups.items()]))
        if self.persisted_ingest:
            blocks.append(f"With one kept current, shardfold loads {self.persisted_ingest:,.0f} documents a second.")
        return "\n\n".join(filter(None, blocks)) + "\n"

    def save(self, stem: Path) -> None:
        stem.with_suffix(".md").write_text(self.markdown(), encoding="utf-8")
        stem.with_suffix(".json").write_bytes(orjson.dumps(self, default=str, option=orjson.OPT_INDENT_2))
        if self.warm:
            # Text stays text, and the same figures give the same file.
            with rc_context({"svg.fonttype": "none", "svg.hashsalt": OURS}):
                self._plot().savefig(stem.with_suffix(".svg"), metadata={"Date": None, "Creator": None})

    def _sections(self) -> dict[str, Timings]:
        sections = {
            "Median, ms": self.warm,
            "First run after a restart, ms": self.first_run,
            "Start to first answer, ms": self.start_to_answer,
        }
        return {heading: timings for heading, timings in sections.items() if timings}

    def _plot(self) -> Figure:
        figure = Figure(figsize=(9, 1.6 + 0.26 * len(self.warm)), layout="constrained")
        axes = figure.add_subplot(xscale="log", xlabel="median time, ms (logarithmic; further left is faster)")
        for engine in engines(self.warm):
            colour, marker = STYLES[engine]
            times = [row[engine].ms or float("nan") for row in self.warm.values()]
            axes.plot(times, range(len(times)), marker, color=colour, label=f"{engine} {self.versions[engine]}")
        axes.set_yticks(range(len(self.warm)), list(self.warm))
        axes.set_ylim(len(self.warm) - 0.5, -0.5)
        axes.xaxis.set_major_formatter("{x:g}")
        axes.grid(color="#e2e8f0")
        axes.spines[["top", "right"]].set_visible(False)
        figure.suptitle(self.title)
        figure.legend(loc="outside lower center", ncols=len(STYLES), frameon=False)
        return figure


def cell(timing: Timing) -> str:
    return "failed" if timing.ms is None else f"{timing.ms:.1f}{' ≠' if timing.is_faulty else ''}"


def rollup_cells(rollup: Rollup) -> list[str]:
    times = (rollup.read_ms, rollup.search_ms, rollup.raw_ms, rollup.opensearch_ms)
    return [*("" if ms is None else f"{ms:.1f}" for ms in times), f"{rollup.share_of_index:.2%}"]


def speedup(row: dict[str, Timing], peer: str | None = None) -> float | None:
    """Over one peer, or over the fastest. A wrong answer of ours has none."""
    peers = [timing for engine, timing in row.items() if engine not in (OURS, OURS_IN_SQL) and peer in (None, engine)]
    times = [timing.ms for timing in peers if timing.ms]
    ours = row[OURS]
    return min(times) / ours.ms if times and ours.ms and not ours.is_faulty else None


def summary(timings: Timings) -> str:
    def speedups(peer: str | None) -> dict[str, float]:
        return {name: ratio for name, row in timings.items() if (ratio := speedup(row, peer))}

    if len(best := speedups(None)) < 2:
        return ""
    each = [f"{factor(geometric_mean(ratios.values()))} {peer}" for peer in STYLES if (ratios := speedups(peer))]
    worst = min(best, key=best.__getitem__)
    return (
        f"Over {len(best)} queries, the geometric mean is **{factor(geometric_mean(best.values()))}** the fastest peer "
        f"of each: {', '.join(each)}. The worst is {factor(best[worst])}, on `{worst}`."
    )


def engines(timings: Timings) -> list[str]:
    return list(next(iter(timings.values())))


def factor(ratio: float | None) -> str:
    return "" if ratio is None else f"{ratio:.2f}x"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    rule = ["---"] + ["--:"] * (len(header) - 1)
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))
