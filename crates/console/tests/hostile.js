import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { test } from "node:test";
import {
  card,
  clipboard,
  control,
  eventually,
  follow,
  open,
  plotted,
  press,
  rows,
  screenshot,
} from "./support/browser.js";
import { startNode } from "./support/node.js";

const MARKUP = "<img id=planted src=x>";
const VALUES = [MARKUP, "</td><b id=planted>'$(exit 1)`\"", "__proto__", "", "long ".repeat(300)];
const FIELD = "<i id=planted>'a:b&c";

test("stored values stay text on every page", async (t) => {
  const node = await startNode();
  t.after(node.stop);
  const index = "odd&'%name";
  const mappings = { properties: { at: { type: "date" }, [FIELD]: { type: "keyword" } } };
  await node.call("PUT", `/${encodeURIComponent(index)}`, { mappings });
  await node.bulk(
    encodeURIComponent(index),
    [...VALUES, MARKUP].map((value, day) => ({ at: `2024-01-0${day + 1}`, [FIELD]: value })),
  );
  const source = { index, time_field: "at" };
  await node.call("PUT", "/_persisted/odd/daily", {
    ...source,
    interval: "1d",
    aggs: { by: { terms: { field: FIELD } } },
  });
  await node.call("PUT", "/_rules/odd", {
    ...source,
    window: "1d",
    group_by: [FIELD],
    metrics: { n: { function: "count" } },
    condition: `n > 0 or '${MARKUP}' == ''`,
  });
  const now = new Date().toISOString();
  await node.bulk("rule-firings", [{ rule: "odd", window_end: Date.now(), kind: MARKUP, group: { [FIELD]: MARKUP } }]);
  const query = `SELECT datetime, '${MARKUP}' AS entity, 1 AS n FROM "${index}"`;
  await node.call("PUT", "/_sql/jobs/odd", { query, schedule: "0 0 1 1 *" });
  await node.bulk("job-messages", [{ "@timestamp": now, now, job: "odd", status: "failed", error: MARKUP }]);

  const page = await open(t, `${node.url}/_console#/explore?index=${encodeURIComponent(index)}`);
  /** @param {import("playwright-core").Locator} part */
  const showsAsText = async (part) => {
    await part.getByText(MARKUP).first().waitFor();
    assert.equal(await page.locator("#planted").count(), 0);
  };

  await showsAsText(page.locator(".legend"));
  assert.deepEqual((await plotted(page))[MARKUP], [1, 0, 0, 0, 0, 1]);
  await page.locator("canvas").hover({ position: { x: 80, y: 100 } });
  const tooltip = () => page.evaluate(() => Object.values(Chart.instances)[0].tooltip?.body?.[0]?.lines);
  await eventually(tooltip, [`${MARKUP}: 1`]);
  await showsAsText(card(page, "Table"));
  await screenshot(page, "hostile");

  await press(page, "Remove group 1");
  await page.reload();
  await eventually(async () => (await rows(card(page, "Table"))).map(([value]) => value).sort(), VALUES.toSorted());
  await press(page, "Copy as curl");
  await page.getByText("Copied the command").waitFor();
  const { aggregations } = JSON.parse(
    execSync(`${await clipboard(page)} --silent --noproxy '*'`, { encoding: "utf8" }),
  );
  assert.equal(Object.values(aggregations)[0].buckets[0].key, MARKUP);

  await follow(page, "Persisted");
  await showsAsText(card(page, "odd/daily").getByRole("table"));
  await follow(page, "Rules");
  await control(page, "Time range").selectOption("All time");
  for (const name of ["odd", "Backtest", "Firings"]) await showsAsText(card(page, name));
  await follow(page, "Jobs");
  for (const name of ["odd", "Messages"]) await showsAsText(card(page, name));
  await follow(page, "Edit");
  await press(page, "Run");
  await showsAsText(card(page, /^6 rows/).getByRole("table"));
  await control(page, "Query").fill(`SELECT "${MARKUP}"`);
  await press(page, "Run");
  await showsAsText(page.getByRole("alert"));
});
