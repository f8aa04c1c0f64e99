"""The documents that the clients write: one a minute, of which every tenth is an error."""

from datetime import UTC, datetime, timedelta
from typing import Any

START = datetime(2024, 1, 1, tzinfo=UTC)
COUNT = 1000
MAPPINGS = {
    "properties": {
        "ts": {"type": "date"},
        "level": {"type": "keyword"},
        "ms": {"type": "long"},
        "message": {"type": "text"},
    }
}


def event(number: int) -> dict[str, Any]:
    level, message = ("info", "Request served") if number % 10 else ("error", "Connection refused by café")
    return {"ts": (START + timedelta(minutes=number)).isoformat(), "level": level, "ms": number, "message": message}


def actions(index: str) -> list[dict[str, Any]]:
    """For the bulk helpers."""
    return [{"_index": index, "_id": str(number), "_source": event(number)} for number in range(COUNT)]
