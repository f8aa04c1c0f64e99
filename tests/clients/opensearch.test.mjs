import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { Client, errors } from "@opensearch-project/opensearch";

const client = new Client({ node: process.env.SHARDFOLD_URL, compression: "gzip", suggestCompression: true });
const index = "javascript-events";
const events = Array.from({ length: 500 }, (_, ms) => ({
  ts: new Date(Date.UTC(2024, 0, 1, 0, ms)).toISOString(),
  message: ms % 10 ? "Request served" : "Connection refused",
  ms,
}));

before(async () => {
  await client.indices.create({ index, body: { settings: { number_of_shards: 2 } } });
  const { successful } = await client.helpers.bulk({
    datasource: events,
    onDocument: ({ ms }) => ({ index: { _index: index, _id: String(ms) } }),
    flushBytes: 10_000,
    refreshOnCompletion: index,
  });
  assert.equal(successful, events.length);
});

after(() => client.close());

test("it reads the cluster's state", async () => {
  assert.equal((await client.ping()).body, true);
  assert.equal((await client.cluster.health({ index })).body.status, "green");
  const listed = await client.cat.indices({ index, format: "json", h: ["index", "docs.count"] });
  assert.deepEqual(listed.body, [{ index, "docs.count": "500" }]);
});

test("it writes, reads and deletes a document", async () => {
  const place = { index: "javascript-single", id: "a b" };
  assert.equal((await client.index({ ...place, body: { n: 1 } })).statusCode, 201);
  await client.update({ ...place, body: { doc: { m: 2 } } });
  assert.deepEqual((await client.get(place)).body._source, { n: 1, m: 2 });
  await client.delete(place);
  assert.equal((await client.exists(place)).body, false);
});

test("it searches, aggregates and highlights", async () => {
  const { body } = await client.search({
    index,
    body: {
      query: { match: { message: "refused" } },
      aggs: { total: { sum: { field: "ms" } } },
      highlight: { fields: { message: {} } },
      size: 1,
    },
  });
  assert.deepEqual(body.aggregations, { total: { value: 12_250 } });
  assert.deepEqual(body.hits.hits[0].highlight, { message: ["Connection <em>refused</em>"] });
});

test("its helpers scroll, and batch searches", async () => {
  const scrolled = [];
  for await (const event of client.helpers.scrollDocuments({ index, size: 120, body: { sort: "ms" } })) {
    scrolled.push(event);
  }
  assert.deepEqual(scrolled, events);

  const batch = client.helpers.msearch({ flushInterval: 10 });
  const results = await Promise.all([3, 4].map((ms) => batch.search({ index }, { query: { term: { ms } } })));
  batch.stop();
  assert.deepEqual(
    results.map(({ body }) => body.hits.hits[0]._source),
    events.slice(3, 5),
  );
});

test("the bulk helper hands back what was refused", async () => {
  /** @type {number[]} */
  const statuses = [];
  await client.helpers.bulk({
    datasource: [{ ms: "slow" }],
    onDocument: () => ({ index: { _index: index } }),
    onDrop: ({ status }) => statuses.push(status),
  });
  assert.deepEqual(statuses, [400]);
});

test("an error keeps its type", async () => {
  await assert.rejects(
    client.search({ index: "javascript-absent" }),
    (error) => error instanceof errors.ResponseError && error.body.error.type === "index_not_found_exception",
  );
});
