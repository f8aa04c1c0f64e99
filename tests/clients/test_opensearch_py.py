from collections.abc import Iterator
from datetime import datetime
from typing import Any

import pytest
from opensearchpy import (
    AuthenticationException,
    ConflictError,
    Date,
    Document,
    FacetedSearch,
    Integer,
    Keyword,
    MultiSearch,
    NotFoundError,
    OpenSearch,
    Q,
    RequestError,
    Search,
    TermsFacet,
    Text,
    helpers,
)

from sample import COUNT, MAPPINGS, START, actions, event
from server import PASSWORD, USER, Server

INDEX = "python-events"


@pytest.fixture(scope="module")
def client(server: Server) -> Iterator[OpenSearch]:
    with OpenSearch(server.url, http_auth=(USER, PASSWORD), http_compress=True, timeout=60) as client:
        client.indices.create(index=INDEX, body={"settings": {"number_of_shards": 3}, "mappings": MAPPINGS})
        assert helpers.bulk(client, actions(INDEX), chunk_size=300, refresh=True) == (COUNT, [])
        yield client


def test_it_finds_the_nodes_by_sniffing(server: Server) -> None:
    client = OpenSearch(f"http://localhost:{server.port}", http_auth=(USER, PASSWORD), sniff_on_start=True)
    assert [connection.host for connection in client.transport.connection_pool.connections] == [server.url]
    assert client.ping()
    assert client.info()["version"]["distribution"] == "opensearch"


def test_errors_become_its_exceptions(client: OpenSearch, server: Server) -> None:
    with pytest.raises(NotFoundError, match="index_not_found_exception"):
        client.search(index="python-absent")
    with pytest.raises(ConflictError):
        client.create(index=INDEX, id="1", body=event(1))
    with pytest.raises(RequestError, match="collapse"):
        client.search(index=INDEX, body={"collapse": {"field": "level"}})
    with pytest.raises(AuthenticationException):
        OpenSearch(server.url).info()


def test_bulk_helpers_report_each_item(client: OpenSearch) -> None:
    assert all(ok for ok, _ in helpers.parallel_bulk(client, actions("python-bulk")[:100], chunk_size=25))
    changes = [
        {"_op_type": "update", "_id": "1", "doc": {"ms": -1}},
        {"_op_type": "delete", "_id": "2"},
        {"_op_type": "create", "_id": "3", "ms": 0},
        {"_id": "4", "ms": "slow"},
    ]
    results = helpers.streaming_bulk(client, changes, index="python-bulk", raise_on_error=False, refresh=True)
    assert [item["status"] for _, result in results for item in result.values()] == [200, 200, 409, 400]
    assert client.count(index="python-bulk")["count"] == 99
    assert client.get(index="python-bulk", id="1")["_source"] == event(1) | {"ms": -1}


def test_scan_gives_every_document_once_and_frees_its_scroll(client: OpenSearch) -> None:
    hits = list(helpers.scan(client, index=INDEX, size=128))
    assert sorted((hit["_source"] for hit in hits), key=lambda source: source["ms"]) == list(map(event, range(COUNT)))
    ordered = helpers.scan(client, {"sort": {"ms": "desc"}}, index=INDEX, size=300, preserve_order=True)
    assert [hit["_source"]["ms"] for hit in ordered] == list(reversed(range(COUNT)))
    assert client.clear_scroll(scroll_id="_all")["num_freed"] == 0


def test_the_reindex_helper_copies_matches(client: OpenSearch, server: Server) -> None:
    helpers.reindex(client, INDEX, "python-errors", query={"query": {"term": {"level": "error"}}})
    assert server.count("python-errors") == 100


def test_dsl_searches_aggregates_and_highlights(client: OpenSearch) -> None:
    search = Search(using=client, index=INDEX).filter("range", ts={"gte": START, "lt": "2024-01-01T02:00:00Z"})
    search = search.query(Q("match", message="refused") & ~Q("term", ms=110)).sort("-ts")
    search = search.highlight("message", fragment_size=50).highlight_options(order="score")
    search.aggs.bucket("hours", "date_histogram", field="ts", calendar_interval="hour").metric("ms", "sum", field="ms")
    response = search[1:3].execute()
    assert response.success() and search.count() == 11
    assert [hit.ms for hit in response] == [90, 80]
    assert response[0].meta.highlight.message == ["Connection <em>refused</em> by café"]
    assert [(hour.doc_count, hour.ms.value) for hour in response.aggregations.hours.buckets] == [(6, 150), (5, 400)]

    levels = MultiSearch(using=client, index=INDEX)
    for level in ("info", "error"):
        levels = levels.add(Search().filter("term", level=level))
    assert [response.hits.total.value for response in levels.execute()] == [900, 100]


def test_dsl_facets_count_beyond_their_own_filter(client: OpenSearch) -> None:
    class Events(FacetedSearch):
        using: Any = client
        index, fields, facets = INDEX, ["message"], {"level": TermsFacet(field="level")}

    response = Events("served refused", {"level": "error"}).execute()
    assert response.facets.level == [("info", 900, False), ("error", 100, True)]
    assert response.hits.total.value == 100
    assert response[0].meta.highlight.message == ["Connection <em>refused</em> by café"]


def test_dsl_documents_are_mapped_saved_changed_and_deleted(client: OpenSearch) -> None:
    class Article(Document):
        title = Text(fields={"raw": Keyword()})
        published = Date()
        lines = Integer()

        class Index:
            name = "python-articles"

    for _ in ("creates the index", "updates it"):
        Article.init(using=client)
    for number in (1, 2):
        article = Article(meta={"id": number}, title=f"Part {number}", published=datetime(2024, 1, number), lines=1)
        assert article.save(using=client) == "created"
    first, stale = Article.get(1, using=client), Article.get(1, using=client)
    assert first.update(using=client, lines=7, refresh=True) == "updated"
    with pytest.raises(ConflictError):
        stale.save(using=client)
    found = Article.search(using=client).filter("term", title__raw="Part 1").scan()
    assert [(article.published, article.lines) for article in found] == [(datetime(2024, 1, 1), 7)]
    first.delete(using=client, refresh=True)
    assert Article.search(using=client).query("match", title="part").delete().deleted == 1
    assert Article.mget([1, 2], using=client) == [None, None]
