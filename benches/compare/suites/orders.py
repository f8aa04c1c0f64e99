"""Every other kind of aggregation, on orders with nested lines, places and addresses. It has no SQL twins."""

from pathlib import Path
from random import Random

import orjson

from questions import DAY_MS, Json, Search
from suites import Files, Suite, typed

START_MS = 1_767_225_600_000
SPAN_MS = 90 * DAY_MS

PROPERTIES = typed(
    date="placed", keyword="shop country customer", integer="units", double="price", ip="client", geo_point="place"
) | {
    "lines": {"type": "nested", "properties": typed(keyword="item", integer="count")},
    "family": {"type": "join", "relations": {"order": "return"}},
}


def generate(files: Files, rows: int, seed: int) -> None:
    """Every tenth document is a return, the child of a recent order."""
    random = Random(seed)

    def skewed(count: int) -> int:
        return int(random.random() ** 2 * count)

    with files.bulk(1).open("wb") as file:
        for number in range(rows):
            order = number - random.randint(1, 9) if number % 10 == 9 else number
            source: Json = {
                "placed": START_MS + number * SPAN_MS // rows,
                "shop": f"shop-{skewed(200)}",
                "country": f"c{skewed(30)}",
                "customer": f"u{skewed(150_000)}",
                "units": 1 + skewed(20),
                "price": skewed(50_000) / 100,
                "client": f"10.{skewed(4)}.{skewed(256)}.{skewed(64)}",
                "place": [round(random.uniform(-10, 30), 4), round(random.uniform(35, 60), 4)],
                "lines": [{"item": f"item-{skewed(2_000)}", "count": skewed(9)} for _ in range(skewed(4))],
                "family": "order" if order == number else {"name": "return", "parent": str(order)},
            }
            for line in ({"index": {"_id": str(number), "routing": str(order)}}, source):
                file.write(orjson.dumps(line) + b"\n")


# A few aggregations are Elasticsearch's alone, and name the nearest one that OpenSearch has.
CASES = orjson.loads(Path(__file__).with_suffix(".json").read_bytes())
SEARCHES = [Search(name, case["aggs"], case.get("opensearch", case["aggs"])) for name, case in CASES.items()]
SUITE = Suite(generate, PROPERTIES, None, SEARCHES, default_rows=1_000_000)
