"""What dashboards and investigations ask of logs that arrive in time order."""

import vocabulary as v
from questions import Question
from suites import Files, Suite, documents, ending_at, write_bulk
from suites.event_rows import END_MS, PROPERTIES, SCHEMA, EventRows, name


def generate(files: Files, rows: int, seed: int) -> None:
    EventRows(rows, seed, in_time_order=True).write(files.table, rows)
    write_bulk(files.bulk(1), documents(files.table))


QUESTIONS = ending_at(
    END_MS,
    Question("stats", [], [v.stats("latency")]),
    Question("terms_50", [v.top("service")], days=28),
    Question("terms_100k", [v.top("path")], days=28),
    Question("terms_1m", [v.top("user")], days=28),
    Question("terms_multivalued", [v.multivalued(v.top("tags"))], days=28),
    Question("terms_stats", [v.top("service")], [v.stats("latency")]),
    Question("terms_by_avg", [v.top_by_metric("host")], [v.value("avg", "latency")]),
    Question("terms_1m_by_sum", [v.top_by_metric("user")], [v.value("sum", "bytes")]),
    Question("terms_percentiles", [v.top("service")], [v.percentiles("latency", 50, 95, 99)]),
    Question("cardinality", [], [v.distinct("user")], days=28),
    Question("terms_cardinality", [v.top("region", 12)], [v.distinct("user")]),
    Question(
        "three_levels",
        [v.every("region", 12), v.every("service", 50), v.every("status", 20)],
        [v.value("sum", "bytes")],
    ),
    Question("breadth_first", [v.top("user", collect_mode="breadth_first"), v.top("path", 5)]),
    Question("multi_terms", [v.top_pairs("service", "host")]),
    Question("composite_page", [v.first_page("service", "path", 1_000)], days=7),
    Question("terms_top_hit", [v.top("service")], [v.top_hit("latency")], days=7),
    Question("hourly", [v.hours()], days=28),
    Question("hourly_by_level", [v.hours(), v.every("level", 5)], days=7),
    Question("daily_zone_avg", [v.local("day")], [v.value("avg", "latency")]),
    Question("histogram", [v.histogram("bytes", 10_000, is_count=True)]),
    Question("range_stats", [v.sizes("bytes", 1_000, 9_000)], [v.stats("latency")]),
    Question(
        "errors_by_path",
        [v.top("path")],
        where=[v.all_of(v.compared("status", ">=", 500), v.equals("region", name("region-", 1)))],
        days=14,
    ),
    Question("text_hourly", [v.hours()], where=[v.mentions("message", "timeout")], days=14),
    Question("one_user", [v.top("service")], [v.value("sum", "bytes")], [v.equals("user", name("u", 49))]),
)
SUITE = Suite(generate, PROPERTIES, SCHEMA, QUESTIONS)
