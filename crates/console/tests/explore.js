import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { after, before, describe, test } from "node:test";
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

const SALES = [
  "sold,region,type,amount",
  "2013-03-01,north,tea,10",
  "2013-03-01,north,coffee,20",
  "2013-03-01,south,tea,30",
  "2013-03-03,north,tea,40.5",
  "2013-03-03,north,tea,50",
];

describe("Explore", () => {
  /** @type {import("./support/node.js").TestNode} */
  let node;
  before(async () => void (node = await startNode()));
  after(() => node.stop());

  test("a new node says on every page what to do first", async (t) => {
    const page = await open(t, node.url);
    await page.getByText("No indices yet").waitFor();
    await screenshot(page, "explore-empty");
    for (const [link, text] of [
      ["Persisted", "No persisted aggregations yet"],
      ["Rules", "No rules yet"],
      ["Jobs", "No jobs yet"],
    ]) {
      await follow(page, link);
      await page.getByText(text).waitFor();
    }
  });

  test("the file that was imported last becomes a chart by itself", async (t) => {
    const page = await open(t, node.url);
    /** @type {[string, string[], Record<string, unknown[]>][]} */
    const files = [
      ["countries", ["id,country,people", "1,Chad,18", "2,Peru,34", "3,Fiji,1"], { "Average of people": [34, 18, 1] }],
      ["numbers", ["n", "1", "1", "3"], { Count: [2, 0, 1] }],
      [
        "weather",
        ["month,degrees", "1931-01-01,-2.5", "1931-02-01,1", "1931-03-01,6"],
        { "Average of degrees": [-2.5, 1, 6] },
      ],
      [
        "future",
        ["at,city,rain", "2999-01-01,a,1", "2999-01-01,b,2", "2999-01-02,a,3", "2999-01-02,b,4"],
        { a: [1, 3], b: [2, 4] },
      ],
      ["single", ["at,n", "2001-02-03T04:05:06Z,7"], { Count: [1] }],
      ["sparse", ["at,note", "2020-01-01,", "2020-01-01,", "2020-01-02,a", "2020-01-02,b"], { Count: [2, 2] }],
      ["sales", SALES, { north: [2, 0, 2], south: [1, 0, 0] }],
    ];
    for (const [index, lines, expected] of files) {
      node.importCsv(index, lines);
      await follow(page, "Explore");
      await eventually(() => plotted(page), expected);
    }
    await screenshot(page, "explore-csv");
    await page.goto(`${node.url}/_console#/explore?index=sparse&group=top:5:note`);
    await page.getByText("Left out for lack of a value to group by: 2 documents").waitFor();
  });

  test("a question is built, copied as curl and shared by its address", async (t) => {
    const page = await open(t, `${node.url}/_console#/explore?index=sales`);
    const table = () => rows(card(page, "Table"));
    await press(page, "Remove group 1");
    await eventually(table, [
      ["north", "4"],
      ["south", "1"],
    ]);
    await press(page, "Add a metric");
    await control(page, "Function of metric 2").selectOption("Sum");
    await control(page, "Filter").fill(`type:tea OR type:"it's"`);
    await page.keyboard.press("Enter");
    const expected = [
      ["north", "3", "100.5"],
      ["south", "1", "30"],
    ];
    await eventually(table, expected);
    await page.getByText("Exact · error bound 0").waitFor();
    const [[name, type, , ...phases]] = await rows(card(page, "Profile"));
    assert.deepEqual([name, type, phases.filter((it) => it?.endsWith(" ms")).length], ["by_region", "terms", 5]);

    await press(page, "Copy as curl");
    await page.getByText("Copied the command").waitFor();
    const answer = JSON.parse(execSync(`${await clipboard(page)} --silent --noproxy '*'`, { encoding: "utf8" }));
    assert.equal(answer.aggregations.by_region.buckets[0].sum_amount_2.value, 100.5);

    await press(page, "Copy link");
    await page.getByText("Copied the link").waitFor();
    const colleague = await open(t, await clipboard(page), { timezoneId: "Asia/Tokyo" });
    await eventually(() => rows(card(colleague, "Table")), expected);

    await page.goBack();
    await eventually(table, [
      ["north", "4", "120.5"],
      ["south", "1", "30"],
    ]);
    await card(page, "Table").getByRole("button", { name: "region" }).click();
    assert.equal((await table())[0][0], "south");
    await press(page, "Open in the editor");
    await press(page, "Send");
    assert.match(await page.getByRole("textbox", { name: "Answer" }).inputValue(), /"value": 120.5/);
  });

  test("time ranges are in UTC, and an empty one offers a way out", async (t) => {
    const page = await open(t, `${node.url}/_console#/explore?index=sales&group=time:day:sold&metric=p50:amount`);
    await control(page, "Time range").selectOption("Last hour");
    await press(page, "Show all time");
    await page.getByText("Percentiles are exact for up to").waitFor();
    await control(page, "Time range").selectOption("custom");
    await control(page, "From (UTC)").fill("2013-03-02T00:00");
    await control(page, "To (UTC)").fill("2013-03-04T00:00");
    await eventually(
      async () => (await rows(card(page, "Table"))).map(([day]) => day),
      ["2013-03-02 00:00:00", "2013-03-03 00:00:00"],
    );
    await card(page, /^2 documents/).waitFor();
  });

  test("a shard size shows its error bound, and large sums keep their digits", async (t) => {
    const mappings = { properties: { color: { type: "keyword" }, n: { type: "long" } } };
    await node.call("PUT", "/colors", { settings: { number_of_shards: 2 }, mappings });
    const n = "9007199254740993";
    await node.bulk(
      "colors",
      Array.from({ length: 60 }, (_, place) => ({ color: `c${place % 20}`, n: place ? 0 : n })),
    );
    const page = await open(t, `${node.url}/_console#/explore?index=colors&group=top:5:color&metric=count`);
    await page.getByText("Groups that are not shown hold 45 documents").waitFor();
    await control(page, "Shard size").fill("5");
    await page.keyboard.press("Enter");
    await page.getByText(/Approximate · error bound [1-9]/).waitFor();
    await screenshot(page, "explore-error-bound");

    await press(page, "Remove group 1");
    await control(page, "Function of metric 1").selectOption("Sum");
    await eventually(() => rows(card(page, "Table")), [["9,007,199,254,740,993"]]);
  });

  test("errors are readable, and leave a way on", async (t) => {
    const page = await open(t, `${node.url}/_console#/explore?index=..`);
    await page.getByRole("alert").getByText("cannot address the name [..]").waitFor();
    await page.goto(`${node.url}/_console#/explore?index=gone`);
    await page.getByRole("alert").getByText("no such index [gone]").waitFor();
    await control(page, "Index").selectOption("An alias or a pattern …");
    await control(page, "Alias or pattern").fill("sal*");
    await page.keyboard.press("Enter");
    await card(page, /^5 documents/).waitFor();

    await control(page, "Filter").fill("amount:[1 TO");
    await page.keyboard.press("Enter");
    await page.getByRole("alert").getByText("The server refused the request").waitFor();
    await screenshot(page, "explore-error");

    await node.stop();
    await control(page, "Filter").fill("");
    await page.keyboard.press("Enter");
    await page.getByRole("alert").getByText("Is the node running?").waitFor();
  });
});
