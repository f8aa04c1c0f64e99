import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { after, before, describe, test } from "node:test";
import { card, control, eventually, follow, open, plotted, press, rows, screenshot } from "./support/browser.js";
import { startNode } from "./support/node.js";

const QUERY =
  "SELECT datetime, host AS entity, avg(busy) AS busy_1h\nFROM cpu\nGROUP BY host, PERIOD(1 HOUR)\nORDER BY 1, 2";

describe("the editor", () => {
  /** @type {import("./support/node.js").TestNode} */
  let node;
  before(async () => {
    node = await startNode();
    const samples = ["10:00,a,1", "10:30,a,2", "11:00,a,4", "10:00,b,8"].map((it) => `2024-05-01T${it}`);
    node.importCsv("cpu", ["at,host,busy", ...samples]);
  });
  after(() => node.stop());

  test("SQL is run, tested, stored and scheduled", async (t) => {
    const page = await open(t, `${node.url}/_console#/editor`);
    await press(page, "Run");
    await card(page, /^4 rows/).waitFor();

    await control(page, "Query").fill("SELECT nothing FROM cpu");
    await page.keyboard.press("Control+Enter");
    await page.getByRole("alert").getByText("nothing").waitFor();

    await control(page, "Query").fill("SELECT busy, busy * 2 AS twice FROM cpu GROUP BY busy");
    await page.keyboard.press("Control+Enter");
    await eventually(() => plotted(page), { twice: [2, 4, 8, 16] });

    await control(page, "Query").fill(QUERY);
    await page.keyboard.press("Control+Enter");
    await eventually(() => plotted(page), { a: [1.5, 4], b: [8, null] });
    await page.keyboard.press("Tab");
    assert.equal(await page.locator(":focus").textContent(), "Run");
    await screenshot(page, "editor-sql");
    const [download] = await Promise.all([page.waitForEvent("download"), press(page, "Download CSV")]);
    assert.match(readFileSync(await download.path(), "utf8"), /^datetime,entity,busy_1h\r?\n.*,a,1.5/);

    const stored = async () => (await node.call("GET", "/series*/_count")).count;
    await press(page, "Test");
    assert.match(await control(page, "Commands").inputValue(), /e:a .*m:busy_1h=1.5/);
    assert.equal(await stored(), 0);
    await press(page, "Store");
    await card(page, "Stored 3 samples").waitFor();
    assert.equal(await stored(), 3);

    await press(page, "Schedule");
    await control(page, "Name").fill("hourly");
    await control(page, "Schedule").fill("often");
    await press(page, "Save the job");
    await page.getByRole("dialog").getByRole("alert").waitFor();
    await screenshot(page, "editor-schedule");
    await control(page, "Schedule").fill("0 0 1 1 *");
    await press(page, "Save the job");
    await page.getByText("No messages yet").waitFor();
    await press(page, "Run now");
    await eventually(
      async () => (await rows(card(page, "Messages"))).map((row) => row.slice(1, 4)),
      [["succeeded", "3", "3"]],
    );

    await follow(page, "Edit");
    await page.getByLabel("Only newer samples").check();
    await press(page, "Schedule");
    await press(page, "Save the job");
    await card(page, "Messages").waitFor();
    const job = await node.call("GET", "/_sql/jobs/hourly");
    assert.deepEqual([job.query, job.schedule, job.check_last_time], [QUERY, "0 0 1 1 *", true]);

    await press(page, "Delete");
    await page.getByRole("dialog").getByRole("button", { name: "Delete" }).click();
    await page.getByText("No jobs yet").waitFor();
  });

  test("a request is sent only by the user, and a DELETE only when confirmed", async (t) => {
    const page = await open(t, `${node.url}/_console#/editor?mode=json&method=DELETE&path=/cpu`);
    await press(page, "Send");
    await press(page, "Cancel");
    assert.equal((await node.call("GET", "/cpu/_count")).count, 4);

    await control(page, "Method").selectOption("POST");
    await control(page, "Path").fill("cpu/_search?size=0");
    await control(page, "Body").fill('{"aggs": {"most": {"maximum": {"field": "busy"}}}}');
    await page.keyboard.press("Control+Enter");
    await page.getByRole("alert").getByText("maximum").waitFor();
    await control(page, "Body").fill('{"aggs": {"most": {"max": {"field": "busy"}}}}');
    await press(page, "Send");
    await card(page, "Answer").getByText("200", { exact: true }).waitFor();
    assert.equal(
      JSON.parse(await page.getByRole("textbox", { name: "Answer" }).inputValue()).aggregations.most.value,
      8,
    );
    await screenshot(page, "editor-json");
  });
});
