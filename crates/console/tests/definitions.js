import assert from "node:assert/strict";
import { after, before, describe, test } from "node:test";
import { card, control, eventually, follow, open, plotted, press, rows, screenshot } from "./support/browser.js";
import { startNode } from "./support/node.js";

const SERVICES = ["accounts", "cart", "catalog", "checkout", "search", "storefront"];

describe("the pages of the demo", () => {
  /** @type {import("./support/node.js").TestNode} */
  let node;
  const began = Date.now();
  before(async () => void (node = await startNode({ demo: true })));
  after(() => node.stop());

  test("Explore starts on the logs, in light and dark", async (t) => {
    const page = await open(t, node.url);
    await eventually(async () => Object.keys(await plotted(page)).sort(), SERVICES);
    await screenshot(page, "explore");
    await press(page, "storefront");
    assert(await page.evaluate(() => Object.values(Chart.instances)[0].isDatasetVisible(0) === false));

    await press(page, "Switch between light and dark");
    await control(page, "Function of metric 1").selectOption("Median");
    await control(page, "Field of metric 1").selectOption("latency_ms");
    await page.reload();
    await page.getByRole("img", { name: "Median of latency_ms by timestamp" }).waitFor();
    assert.equal(await page.evaluate(() => getComputedStyle(document.body).colorScheme), "dark");
    await screenshot(page, "explore-dark");
  });

  test("a persisted aggregation shows its lag, and rolls up to the chosen span", async (t) => {
    const page = await open(t, `${node.url}/_console#/persisted`);
    await control(page, "Span").selectOption("day");
    // A week touches eight days, unless it starts at midnight.
    await eventually(async () => [7, 8].includes((await plotted(page)).storefront?.length), true);
    const [[name, state, , interval, , , lag]] = await rows(card(page, "Persisted aggregations"));
    assert.deepEqual([name, state, interval], ["web/hourly", "active", "1h"]);
    assert.match(String(lag), /^[\d.]+ (ms|s|min)$/);
    await screenshot(page, "persisted");

    await control(page, "Value").selectOption("latency_ms.50.0");
    await control(page, "Span").selectOption("all");
    await page.reload();
    await page.getByRole("img", { name: "latency_ms.50.0 by service" }).waitFor();
    assert.deepEqual((await rows(card(page, "web/hourly"))).map(([service]) => service).sort(), SERVICES);

    await follow(page, "Edit");
    await press(page, "Send");
    await card(page, "Answer").getByText("200", { exact: true }).waitFor();
  });

  test("the backtest of a rule agrees with the server, and firings arrive", async (t) => {
    // No log arrives for a time before the demo began.
    const [start, end] = [began - 86_400_000, began].map((at) => `${new Date(at).toJSON().slice(0, 19)}Z`);
    const { firings } = await node.call("POST", "/_rules/slow-requests/_test", { start, end });
    assert(firings.length > 0);
    const page = await open(t, `${node.url}/_console#/rules?name=slow-requests&range=${start}..${end}`);
    const drawn = async () =>
      Object.values(await plotted(page))
        .flat()
        .reduce((sum, it) => Number(sum) + Number(it), 0);
    await eventually(drawn, firings.length);
    await card(page, "Firings").getByText("service: ").first().waitFor();

    await screenshot(page, "rules");
  });

  test("a rule with a whole number beyond 2^53 is shown and edited with its digits", async (t) => {
    const rule = `{"index": "demo-logs", "time_field": "timestamp", "window": "1h", "condition": "n > 0",
      "metrics": {"n": {"function": "count"}}, "filter": {"term": {"bytes": 9007199254740993}}}`;
    await node.call("PUT", "/_rules/wide", rule);
    const page = await open(t, `${node.url}/_console#/rules?name=wide`);
    await card(page, "wide").getByText('{"bytes":9007199254740993}').waitFor();
    await follow(page, "Edit");
    assert.match(await control(page, "Body").inputValue(), /"bytes": 9007199254740993\b/);
  });

  test("the job has messages, and the cluster shows where shards are and are not", async (t) => {
    await node.call("PUT", "/copied", { settings: { number_of_shards: 2, number_of_replicas: 1 } });
    const page = await open(t, `${node.url}/_console#/jobs`, { colorScheme: "dark" });
    await card(page, "Messages").getByText("succeeded").first().waitFor();
    await screenshot(page, "jobs-dark");

    await follow(page, "Cluster");
    await card(page, "Health").getByText("Why it is yellow").waitFor();
    await card(page, "Nodes").getByText("node-1").waitFor();
    const copied = card(page, "Shards").getByRole("row", { name: "copied" });
    await copied.getByRole("img", { name: "Shard 1, primary: started; node-1" }).waitFor();
    await copied.getByRole("img", { name: "Shard 1, replica: unassigned" }).waitFor();
    await screenshot(page, "cluster-dark");
  });

  test("every page fits a phone, and is reached by keyboard", async (t) => {
    const page = await open(t, node.url, { viewport: { width: 375, height: 700 } });
    await page.getByRole("link", { name: "Explore" }).waitFor();
    for (const [place, name] of ["explore", "editor", "persisted", "rules", "jobs", "cluster"].entries()) {
      await page.getByRole("link", { name: "shardfold", exact: true }).focus();
      for (let step = 0; step <= place; step++) await page.keyboard.press("Tab");
      await page.keyboard.press("Enter");
      await eventually(async () => (await page.title()).toLowerCase(), `${name} · shardfold`);
      await screenshot(page, `narrow-${name}`);
    }
  });
});
