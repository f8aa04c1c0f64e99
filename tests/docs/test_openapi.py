"""The node's OpenAPI description is valid, is complete, and says what the node does."""

import base64
import http.client
import json
import re
import socket
import subprocess
import tempfile
import time
import unittest
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.parse import urlencode

import openapi_spec_validator
from jsonschema import Draft202012Validator
from project import BINARY, ENVIRONMENT, ROOT

# A route is ours unless the first word of its path, after any index, is here.
OPENSEARCH_WORDS = """
    _alias _aliases _bulk _cat _cluster _component_template _count _create _delete_by_query _doc _field_caps _flush
    _forcemerge _index_template _mapping _mappings _mget _msearch _nodes _refresh _search _settings _snapshot _source
    _stats _tasks _template _update
"""
OWN_AMONG_THOSE = {"/_snapshot/_restore"}
SQL_PATHS = ("/_sql", "/_series")
JSON = "application/json"
# That of the example which changes the caller's own, so that it stays valid.
PASSWORD = "another long passphrase"
ADMIN = "Basic " + base64.b64encode(f"admin:{PASSWORD}".encode()).decode()
FIELDS = {"ts": "date", "service": "keyword", "host": "keyword", "direction": "keyword", "latency": "long"}
EVENTS = [
    ("checkout", "web-1", 100, 700_000_000),
    ("checkout", "web-1", 140, 550_000_000),
    ("search", "web-2", 15, 900),
]


class Answer(NamedTuple):
    status: int
    media_type: str
    body: Any


@dataclass
class Operation:
    method: str
    path: str
    spec: dict[str, Any]

    def __str__(self) -> str:
        return f"{self.method} {self.path}"

    def parameters(self, place: str) -> list[dict[str, Any]]:
        return [parameter for parameter in self.spec["parameters"] if parameter["in"] == place]

    def content(self) -> dict[str, Any]:
        return next(iter(self.spec.get("requestBody", {}).get("content", {}).values()), {})

    def bodies(self) -> list[Any]:
        return examples_of(self.content()) if self.content() else [None]


class Description(unittest.TestCase):
    port: int
    served: dict[str, Any]
    operations: list[Operation]
    key_id = "none-yet"

    @classmethod
    def setUpClass(cls) -> None:
        folder = cls.enterClassContext(tempfile.TemporaryDirectory())
        command = [str(BINARY), "serve", "--http", "127.0.0.1:0", "--grpc", "127.0.0.1:0", "--statsd-socket", "statsd"]
        variables = ENVIRONMENT | {"SHARDFOLD_ADMIN_PASSWORD": PASSWORD}
        node = cls.enterClassContext(subprocess.Popen(command, cwd=folder, env=variables, stderr=subprocess.PIPE))
        cls.addClassCleanup(node.kill)
        assert node.stderr
        cls.port = next(int(found[1]) for line in node.stderr if (found := re.search(rb" http=\S+:(\d+)", line)))

        cls.served = cls.send("GET", "/_openapi.json").body
        paths = resolved(cls.served["paths"], cls.served)
        cls.operations = [
            Operation(method.upper(), path, spec) for path in paths for method, spec in paths[path].items()
        ]

        cls.send(
            "PUT", "/events", {"mappings": {"properties": {name: {"type": kind} for name, kind in FIELDS.items()}}}
        )
        for event in EVENTS:
            document = dict(zip(["service", "host", "latency", "bytes"], event, strict=True))
            cls.send("POST", "/events/_doc?refresh", {"ts": "2026-03-01T12:00:10Z", "direction": "out", **document})
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as statsd:
            statsd.sendto(b"shop.orders:1|c|#env:prod", f"{folder}/statsd")
        for _ in range(1000):
            if cls.send("GET", "/_statsd/contexts").body["count"]:
                break
            time.sleep(0.01)

    def test_it_is_valid_and_its_examples_fit_their_schemas(self) -> None:
        openapi_spec_validator.validate(self.served, cls=openapi_spec_validator.OpenAPIV31SpecValidator)
        for member in objects_in(resolved(self.served, self.served)):
            for example in examples_of(member) if "schema" in member else []:
                Draft202012Validator(member["schema"]).validate(example)

    def test_each_part_stands_without_the_other_features(self) -> None:
        files = (ROOT / "crates/http/src/openapi").glob("*.json")
        parts = {file.stem: json.loads(file.read_text()) for file in files}
        common = parts["common"]["components"]
        for name, part in parts.items():
            with self.subTest(name):
                own = part.get("components", {})
                resolved(part, {"components": {kind: common[kind] | own.get(kind, {}) for kind in common}})
                for path in part.get("paths", []):
                    self.assertEqual(path.startswith(SQL_PATHS), name == "sql", path)

    def test_it_has_exactly_our_own_routes(self) -> None:
        own = set(own_routes())
        if self.send("GET", "/_sql/jobs").status != 200:
            own = {(method, path) for method, path in own if not path.startswith(SQL_PATHS)}
        self.assertEqual({(operation.method, operation.path) for operation in self.operations}, own)

    def test_each_example_gets_the_described_answer(self) -> None:
        # Writes come first, in the order of the description.
        for operation in sorted(self.operations, key=lambda one: (one.method == "DELETE", one.method == "GET")):
            with self.subTest(str(operation)):
                self.send_examples(operation)
        for operation in self.operations:
            if operation.parameters("path") and "404" in operation.spec["responses"]:
                with self.subTest(f"{operation} of what is missing"):
                    path = re.sub(r"{\w+}", "missing", operation.path)
                    self.check(operation, 404, self.send(operation.method, path, operation.bodies()[0]))

    def test_refusals_of_callers_fit_it(self) -> None:
        key = self.send("POST", "/_security/api_key", {"name": "no rights", "grants": []}).body
        self.addCleanup(self.send, "DELETE", f"/_security/api_key/{key['id']}")
        for operation in self.operations:
            with self.subTest(str(operation)):
                self.check(operation, 401, self.call(operation, authorization=""))
                status = 200 if operation.spec["description"].endswith("Needs only credentials.") else 403
                self.check(operation, status, self.call(operation, authorization=f"ApiKey {key['encoded']}"))

    def send_examples(self, operation: Operation) -> None:
        if operation.method != "DELETE":
            self.check_names(operation)
        answers = [self.call(operation, body=body) for body in operation.bodies()]
        for parameter in operation.parameters("query"):
            answers += [
                self.call(operation, {parameter["name"]: value}) for value in parameter["schema"].get("enum", [])
            ]
        for answer in answers:
            self.check(operation, 200, answer)
        if operation.path == "/_security/api_key" and operation.method != "GET":
            self.key_id = answers[0].body["id"]

        content = operation.spec["responses"]["200"]["content"]
        self.assertEqual({entry_for(answer, content) for answer in answers}, set(content))
        for example in examples_of(content.get(JSON, {})):
            self.assertLessEqual(set(places_in(example)), set(places_in(answers[0].body)))

    def check_names(self, operation: Operation) -> None:
        """The refusal of an unknown parameter or key lists those that are known."""

        def listed(answer: Answer) -> set[str]:
            self.check(operation, 400, answer)
            return set(answer.body["error"]["reason"].rpartition("[")[2].rstrip("]").split(", "))

        # Those among OpenSearch's also accept, and ignore, the parameters that its clients add.
        if JSON in operation.spec["responses"]["200"]["content"] and operation.path not in OWN_AMONG_THOSE:
            described = {parameter["name"] for parameter in operation.spec["parameters"]}
            self.assertEqual(listed(self.call(operation, {"unknown": 1})) - {"human", "error_trace"}, described)
        # Changing one's own password reads `grants` only to refuse them.
        if isinstance(body := operation.bodies()[0], dict) and not operation.path.endswith("/_password"):
            described = set(operation.content()["schema"]["properties"])
            self.assertEqual(listed(self.call(operation, body=body | {"unknown": 1})), described)

    def check(self, operation: Operation, status: int, answer: Answer) -> None:
        self.assertEqual(answer.status, status, answer.body)
        content = operation.spec["responses"][str(status)]["content"]
        Draft202012Validator(content[entry_for(answer, content)]["schema"]).validate(answer.body)

    def call(
        self, operation: Operation, query: dict[str, Any] | None = None, body: Any = None, authorization: str = ADMIN
    ) -> Answer:
        """Sends the operation's first example, with these changes."""

        def examples_in(place: str) -> dict[str, Any]:
            return {one["name"]: one["example"] for one in operation.parameters(place) if "example" in one}

        path = operation.path.format_map(examples_in("path") | {"id": self.key_id})
        url = f"{path}?{urlencode(examples_in('query') | (query or {}))}"
        return self.send(operation.method, url, body or operation.bodies()[0], authorization)

    @classmethod
    def send(cls, method: str, url: str, body: Any = None, authorization: str = ADMIN) -> Answer:
        connection = http.client.HTTPConnection("127.0.0.1", cls.port, timeout=120)
        text = json.dumps(body) if isinstance(body, dict) else body
        connection.request(method, url, text, {"Authorization": authorization} if authorization else {})
        response = connection.getresponse()
        media_type, content = response.headers.get_content_type(), response.read().decode()
        connection.close()
        return Answer(response.status, media_type, json.loads(content) if media_type == JSON else content)


def own_routes() -> Iterator[tuple[str, str]]:
    """From the table that another test holds equal to the server's router."""
    table = (ROOT / "tests/security/routes.txt").read_text()
    for methods, path in re.findall(r"^[\w*+]+ +([A-Z,]+) +(\S+)", table, re.MULTILINE):
        word = path.removeprefix("/{index}").lstrip("/").partition("/")[0]
        if word not in ["", *OPENSEARCH_WORDS.split()] or path in OWN_AMONG_THOSE:
            yield from ((method, path.replace("{*", "{")) for method in methods.split(","))


def resolved(value: Any, document: dict[str, Any]) -> Any:
    """With what each reference names in its place."""
    if isinstance(value, list):
        return [resolved(item, document) for item in value]
    if not isinstance(value, dict):
        return value
    members = {key: resolved(member, document) for key, member in value.items() if key != "$ref"}
    if "$ref" not in value:
        return members
    kind, name = value["$ref"].removeprefix("#/components/").split("/")
    return resolved(document["components"][kind][name], document) | members


def entry_for(answer: Answer, content: dict[str, Any]) -> str:
    return answer.media_type if answer.media_type in content else "*/*"


def examples_of(holder: dict[str, Any]) -> list[Any]:
    return [holder["example"]] if "example" in holder else [one["value"] for one in holder.get("examples", {}).values()]


def objects_in(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else []:
        yield from objects_in(inner)


def places_in(value: Any, place: str = "") -> Iterator[str]:
    """Such as `.rules[].name`. An answer that has an example's places is as full as that example."""
    yield place
    if isinstance(value, dict):
        for key, member in value.items():
            yield from places_in(member, f"{place}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from places_in(item, f"{place}[]")
