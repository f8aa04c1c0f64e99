"""The groups, metrics and conditions from which questions are built."""

from dataclasses import replace
from typing import Any

from questions import ZONE, Condition, Group, Metric

STATS = ("min", "max", "avg", "sum")
COMPARISONS = {"<": "lt", ">": "gt", ">=": "gte"}


def top(field: str, size: int = 10, **options: Any) -> Group:
    return Group({"terms": {"field": field, "size": size, **options}}, [field], limit=size)


def top_by_metric(field: str, size: int = 10) -> Group:
    return replace(top(field, size, order={"m0": "desc"}), order=["m0 DESC"])


def every(field: str, at_most: int) -> Group:
    return replace(top(field, at_most), limit=None)


def top_pairs(first: str, second: str, size: int = 10) -> Group:
    return Group({"multi_terms": {"terms": [{"field": first}, {"field": second}], "size": size}}, [first, second], size)


def first_page(first: str, second: str, size: int) -> Group:
    sources = [{field: {"terms": {"field": field}}} for field in (first, second)]
    return Group({"composite": {"size": size, "sources": sources}}, [first, second], size, order=())


def optional(group: Group) -> Group:
    """For a field that some rows lack."""
    return replace(group, condition=f"{group.keys[0]} IS NOT NULL")


def multivalued(group: Group) -> Group:
    return replace(group, keys=["item"], join=f"$each_item({group.keys[0]})")


def hours() -> Group:
    return Group({"date_histogram": {"field": "ts", "fixed_interval": "1h"}}, ["$hour()"])


def minutes(length: int) -> Group:
    return Group({"date_histogram": {"field": "ts", "fixed_interval": f"{length}m"}}, [f"$minutes({length})"])


def local(unit: str) -> Group:
    """Days, weeks or months in New York."""
    return Group({"date_histogram": {"field": "ts", "calendar_interval": unit, "time_zone": ZONE}}, [f"${unit}()"])


def histogram(field: str, width: int, *, is_count: bool = False) -> Group:
    """A count is whole and never negative, so SQL can divide it as an integer."""
    step = f"$quotient({field}; {width})" if is_count else f"floor({field} / {width}.0)"
    return Group({"histogram": {"field": field, "interval": width, "min_doc_count": 1}}, [f"{step} * {width}"])


def sizes(field: str, medium: int, large: int) -> Group:
    ranges = [{"key": "s", "to": medium}, {"key": "m", "from": medium, "to": large}, {"key": "l", "from": large}]
    key = f"CASE WHEN {field} < {medium} THEN 's' WHEN {field} < {large} THEN 'm' ELSE 'l' END"
    return Group({"range": {"field": field, "ranges": ranges}}, [key])


def value(kind: str, field: str) -> Metric:
    return Metric({kind: {"field": field}}, f"{kind}({field})")


def stats(field: str) -> Metric:
    sql = ", ".join(f"{kind}({field})" for kind in STATS)
    return Metric({"stats": {"field": field}}, sql, lambda answer: [answer[kind] for kind in STATS], len(STATS))


def deviation(field: str) -> Metric:
    request = {"extended_stats": {"field": field}}
    return Metric(request, f"stddev_pop({field})", lambda answer: [answer["std_deviation"]], tolerance=1e-6)


def percentiles(field: str, *percents: int) -> Metric:
    request = {"percentiles": {"field": field, "percents": percents}}
    sql = f"$quantiles({field}; {', '.join(str(percent / 100) for percent in percents)})"
    return Metric(request, sql, lambda answer: list(answer["values"].values()), len(percents), tolerance=0.015)


def distinct(field: str) -> Metric:
    return Metric({"cardinality": {"field": field}}, f"$distinct({field})", tolerance=0.035)


def top_hit(field: str) -> Metric:
    request = {"top_hits": {"size": 1, "sort": [{field: "desc"}]}}
    return Metric(request, f"max({field})", lambda answer: answer["hits"]["hits"][0]["sort"])


def count_of(condition: Condition) -> Metric:
    sql = f"count(CASE WHEN {condition.sql} THEN 1 END)"
    return Metric({"filter": condition.query}, sql, lambda answer: [answer["doc_count"]])


def equals(field: str, word: str) -> Condition:
    return Condition({"term": {field: word}}, f"{field} = '{word}'")


def one_of(field: str, *words: str) -> Condition:
    return Condition({"terms": {field: words}}, f"{field} IN ({', '.join(map(repr, words))})")


def compared(field: str, sign: str, bound: int) -> Condition:
    return Condition({"range": {field: {COMPARISONS[sign]: bound}}}, f"{field} {sign} {bound}")


def starts_with(field: str, prefix: str) -> Condition:
    return Condition({"prefix": {field: prefix}}, f"{field} LIKE '{prefix}%'")


def mentions(field: str, word: str) -> Condition:
    return Condition({"match": {field: word}}, f"$has_word({field}, '{word}')")


def exists(field: str) -> Condition:
    return Condition({"exists": {"field": field}}, f"{field} IS NOT NULL")


def negated(condition: Condition) -> Condition:
    return Condition({"bool": {"must_not": condition.query}}, f"NOT ({condition.sql})")


def all_of(*conditions: Condition) -> Condition:
    query = {"bool": {"filter": [condition.query for condition in conditions]}}
    return Condition(query, " AND ".join(condition.sql for condition in conditions))
