from collections.abc import Iterator

import elasticsearch7
import elasticsearch7.helpers
import pytest
from elasticsearch import BadRequestError, Elasticsearch, NotFoundError, UnsupportedProductError, dsl, helpers

from sample import COUNT, MAPPINGS, actions, event
from server import PASSWORD, USER, Server

INDEX = "elastic-events"


@pytest.fixture(scope="module")
def client(elastic_server: Server) -> Iterator[Elasticsearch]:
    key = {"name": "python", "grants": [{"indices": ["elastic-*"], "rights": ["admin"]}]}
    encoded = elastic_server.call("POST", "/_security/api_key", key)["encoded"]
    with Elasticsearch(elastic_server.url, api_key=encoded, http_compress=True, request_timeout=60) as client:
        client.indices.create(index=INDEX, settings={"number_of_shards": 2}, mappings=MAPPINGS)
        assert helpers.bulk(client, actions(INDEX), refresh="wait_for") == (COUNT, [])
        yield client


def test_without_the_dialect_it_refuses_the_server(server: Server) -> None:
    with pytest.raises(UnsupportedProductError):
        Elasticsearch(server.url, basic_auth=(USER, PASSWORD)).info()


def test_the_dialect_has_one_version(elastic_server: Server) -> None:
    client = Elasticsearch(elastic_server.url_with_login, sniff_on_start=True)
    version = client.info()["version"]
    assert client.ping() and version["number"] == "8.19.0" and "distribution" not in version
    assert [node["version"] for node in client.nodes.info()["nodes"].values()] == ["8.19.0"]
    assert client.cluster.stats()["nodes"]["versions"] == ["8.19.0"]
    assert client.cat.nodes(h="version").body == "8.19.0\n"


def test_single_documents(client: Elasticsearch) -> None:
    assert client.index(index="elastic-single", id="a/b", document=event(1))["result"] == "created"
    assert client.update(index="elastic-single", id="a/b", doc={"ms": 5})["_version"] == 2
    assert client.get(index="elastic-single", id="a/b", source_includes=["ms"])["_source"] == {"ms": 5}
    assert client.delete(index="elastic-single", id="a/b")["result"] == "deleted"
    assert client.indices.exists(index="elastic-single") and not client.exists(index="elastic-single", id="a/b")


def test_errors_become_its_exceptions(client: Elasticsearch) -> None:
    with pytest.raises(NotFoundError, match="index_not_found_exception"):
        client.search(index="elastic-absent")
    with pytest.raises(BadRequestError, match="collapse"):
        client.search(index=INDEX, collapse={"field": "level"})


def test_searches_and_scan(client: Elasticsearch) -> None:
    levels = {"terms": {"field": "level"}, "aggs": {"slowest": {"max": {"field": "ms"}}}}
    buckets = client.search(index=INDEX, size=0, aggs={"levels": levels})["aggregations"]["levels"]["buckets"]
    assert [(it["key"], it["doc_count"], it["slowest"]["value"]) for it in buckets] == [
        ("info", 900, 999),
        ("error", 100, 990),
    ]
    responses = client.msearch(index=INDEX, searches=[{}, {"query": {"term": {"ms": 7}}}])["responses"]
    assert responses[0]["hits"]["hits"][0]["_source"] == event(7)
    assert sorted(hit["_source"]["ms"] for hit in helpers.scan(client, index=INDEX, size=300)) == list(range(COUNT))


def test_dsl(client: Elasticsearch) -> None:
    class Note(dsl.Document):
        text: dsl.M[str]
        stars: dsl.M[int]

        class Index:
            name = "elastic-notes"

    Note.init(using=client)
    for stars, text in enumerate(["Slow checkout", "Quick checkout", "Quick search"]):
        Note(text=text, stars=stars).save(using=client, refresh=True)
    search = Note.search(using=client).query("match", text="quick").sort("-stars").highlight("text")
    search.aggs.metric("stars", "sum", field="stars")
    response = search.execute()
    marked = [note.meta.highlight["text"] for note in response]
    assert marked == [["<em>Quick</em> search"], ["<em>Quick</em> checkout"]]
    assert response.to_dict()["aggregations"] == {"stars": {"value": 3}}
    assert Note.get(response[0].meta.id, using=client) is not None


def test_version_7(elastic_server: Server) -> None:
    client = elasticsearch7.Elasticsearch(elastic_server.url, http_auth=(USER, PASSWORD), timeout=60)
    assert elasticsearch7.helpers.bulk(client, actions("seven")[:50], refresh=True) == (50, [])
    assert client.search(index="seven", query={"match": {"level": "error"}})["hits"]["total"]["value"] == 5
    assert len(list(elasticsearch7.helpers.scan(client, index="seven", size=20))) == 50
