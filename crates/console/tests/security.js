import assert from "node:assert/strict";
import { after, before, describe, test } from "node:test";
import { card, clipboard, control, eventually, follow, open, plotted, press, screenshot } from "./support/browser.js";
import { startNode } from "./support/node.js";

const PASSWORD = "a password for tests";

describe("with users", () => {
  /** @type {import("./support/node.js").TestNode} */
  let node;
  before(async () => {
    node = await startNode({ password: PASSWORD });
    await node.bulk("open", [{ kind: "a" }, { kind: "a" }, { kind: "b" }]);
    await node.bulk("closed", [{ kind: "secret" }]);
    const grants = [{ indices: ["open"], rights: ["read"] }];
    await node.call("PUT", "/_security/user/reader", { password: PASSWORD, grants });
  });
  after(() => node.stop());

  test("the browser is asked to sign in", async () => {
    const answer = await fetch(`${node.url}/_console`);
    assert.equal(answer.status, 401);
    assert.match(String(answer.headers.get("www-authenticate")), /^Basic /);
  });

  test("a reader sees their own index, and is told what they may not see", async (t) => {
    const page = await open(t, node.url, { httpCredentials: { username: "reader", password: PASSWORD } });
    await eventually(() => plotted(page), { Count: [2, 1] });
    assert.equal(await page.getByTitle("Signed in").textContent(), "reader");
    assert.doesNotMatch(String(await control(page, "Index").textContent()), /closed/);
    await press(page, "Copy as curl");
    await page.getByText("Copied the command").waitFor();
    assert.match(await clipboard(page), / -u 'reader' /);

    await follow(page, "Editor");
    await press(page, "Run");
    await card(page, /^3 rows/).waitFor();
    await control(page, "Query").fill("SELECT * FROM closed");
    await press(page, "Run");
    await page.getByRole("alert").getByText("You lack a right").waitFor();

    await follow(page, "Cluster");
    await card(page, "Nodes").getByText("You lack a right").waitFor();
    await card(page, "Shards").getByText("open").waitFor();
    await screenshot(page, "cluster-reader");
  });

  test("an address with the password in it works too", async (t) => {
    const page = await open(
      t,
      `${node.url.replace("//", `//admin:${encodeURIComponent(PASSWORD)}@`)}/_console#/explore?index=open`,
    );
    await eventually(() => plotted(page), { Count: [2, 1] });
    await press(page, "Copy link");
    await page.getByText("Copied the link").waitFor();
    assert((await clipboard(page)).startsWith(`${node.url}/_console#/explore?index=open&`));
  });
});
