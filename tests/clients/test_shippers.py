"""Replays what the scenario `client-shippers.http` cannot: the headers, the compression and the exact bytes."""

import gzip
import json

from server import Server

HEADERS = {"Content-Type": "application/x-ndjson", "Content-Encoding": "gzip"}


def test_fluent_bit_sees_success_in_an_answer_that_it_cuts_short(server: Server) -> None:
    lines = b'{"create":{"_index":"fluent-bit","_type":"_doc"}}\n{"@timestamp":"2024-01-01T00:00:00.000Z"}\n' * 100
    answer = server.send("POST", "/_bulk", gzip.compress(lines), HEADERS | {"User-Agent": "Fluent-Bit"})
    assert b'"errors":false,"items":[' in answer[:100]
    assert server.count("fluent-bit") == 100


def test_vector_sees_a_failed_item(server: Server) -> None:
    lines = b'{"create":{"_index":"vector","_id":"1"}}\n{"message":"once"}\n' * 2
    answer = server.send("POST", "/_bulk?timeout=60s", gzip.compress(lines), HEADERS | {"Accept-Encoding": "identity"})
    assert b'"errors":true' in answer
    assert [item["create"]["status"] for item in json.loads(answer)["items"]] == [201, 409]
