"""The events in random time order, with every tenth one overwritten. The SQL engines load only the final rows."""

import vocabulary as v
from questions import Question
from suites import Files, Suite, documents, ending_at, write_bulk
from suites.event_rows import END_MS, PROPERTIES, SCHEMA, EventRows, name


def generate(files: Files, rows: int, seed: int) -> None:
    events, stale = EventRows(rows, seed, in_time_order=False), files.folder / "stale.parquet"
    replaced = sorted(events.random.choice(rows, rows // 10, replace=False).tolist())
    events.write(files.table, rows)
    events.write(stale, len(replaced))

    final, old = documents(files.table), documents(stale)
    chosen, corrections = set(replaced), []

    def first_version(number: int, source: str) -> str:
        if number not in chosen:
            return source
        corrections.append(source)
        return next(old)

    write_bulk(files.bulk(1), map(first_version, range(rows), final), range(rows))
    write_bulk(files.bulk(2), corrections, replaced)


QUESTIONS = ending_at(
    END_MS,
    Question("errors_today", [v.minutes(10)], where=[v.one_of("level", "error", "fatal")], days=1),
    Question("weekly_users", [v.local("week")], [v.distinct("user")]),
    Question("daily_top_hosts", [v.local("day"), v.top("host", 3)], days=7),
    Question("slowest_posts", [v.top_by_metric("path", 20)], [v.value("max", "latency")], [v.equals("method", "POST")]),
    Question("services_by_error", [v.optional(v.top("error_code")), v.top("service", 3)], days=14),
    Question(
        "tag_traffic",
        [v.multivalued(v.top("tags", 30))],
        [v.value("sum", "bytes"), v.value("avg", "latency")],
        days=14,
    ),
    Question("weekly_percentiles", [v.local("week")], [v.percentiles("latency", 50, 90)], days=21),
    Question(
        "service_latencies",
        [v.histogram("latency", 25)],
        where=[v.equals("service", name("svc-", 2)), v.compared("status", "<", 400)],
    ),
    Question(
        "top_uploaders",
        [v.top_by_metric("user", 50)],
        [v.value("sum", "bytes")],
        [v.negated(v.equals("method", "GET"))],
        days=7,
    ),
    Question(
        "statuses_of_prefix",
        [v.first_page("method", "status", 100)],
        [v.stats("bytes")],
        [v.starts_with("path", "/api/v1/items/a")],
    ),
)
SUITE = Suite(generate, PROPERTIES, SCHEMA, QUESTIONS)
