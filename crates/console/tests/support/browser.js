// The Chromium on PATH, and what tests read from its pages.

import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { join } from "node:path";
import { after } from "node:test";
import { isDeepStrictEqual } from "node:util";
import { chromium } from "playwright-core";

/** @import { BrowserContextOptions, Locator, Page } from "playwright-core" */

const SCREENSHOTS = join(import.meta.dirname, "../../../../target/console-shots");
/** Only something that hangs takes this long. */
const PATIENCE_MILLIS = 60_000;

const executablePath = execSync("command -v chromium", { encoding: "utf8" }).trim();
const browser = await chromium.launch({ executablePath, args: ["--disable-gpu"] });
after(() => browser.close());

/**
 * The test fails if the page throws, breaks its security policy, opens an alert or asks another host.
 * @param {import("node:test").TestContext} test @param {string} url @param {BrowserContextOptions} [options]
 */
export async function open(test, url, options) {
  const permissions = ["clipboard-read", "clipboard-write"];
  // A zone far from UTC shows any use of local time.
  const defaults = { viewport: { width: 1280, height: 800 }, timezoneId: "America/Los_Angeles", permissions };
  const context = await browser.newContext({ ...defaults, ...options });
  context.setDefaultTimeout(PATIENCE_MILLIS);
  const page = await context.newPage();
  /** @type {string[]} */
  const faults = [];
  page.on("pageerror", (error) => faults.push(String(error.stack)));
  page.on("dialog", (dialog) => faults.push(`an alert: ${dialog.message()}`));
  page.on("request", (it) => new URL(it.url()).origin === new URL(url).origin || faults.push(`asked ${it.url()}`));
  page.on("console", (message) => {
    if (message.type() === "error" && !message.text().startsWith("Failed to load")) faults.push(message.text());
  });
  test.after(async () => {
    await context.close();
    assert.deepEqual(faults, []);
  });
  await page.goto(url);
  return page;
}

/** Waits until `read` gives `expected`. @template T @param {() => Promise<T>} read @param {T} expected */
export async function eventually(read, expected) {
  const deadline = Date.now() + PATIENCE_MILLIS;
  let found = await read();
  while (!isDeepStrictEqual(found, expected) && Date.now() < deadline) {
    await new Promise((resolve) => setTimeout(resolve, 50));
    found = await read();
  }
  assert.deepEqual(found, expected);
}

/** Also checks that nothing makes the page scroll sideways. @param {Page} page @param {string} name */
export async function screenshot(page, name) {
  await eventually(() => page.locator("[aria-busy=true]").count(), 0);
  await page.screenshot({ path: join(SCREENSHOTS, `${name}.png`), fullPage: true });
  assert(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `${name} is too wide`);
}

/** @param {Page} page @param {string | RegExp} name */
export const card = (page, name) => page.getByRole("region", { name, exact: true });

/** @param {Page} page @param {string} name */
export const press = (page, name) => page.getByRole("button", { name, exact: true }).click();

/** @param {Page} page @param {string} name */
export const follow = (page, name) => page.getByRole("link", { name, exact: true }).click();

/** @param {Page} page @param {string} name */
export const control = (page, name) => page.getByLabel(name, { exact: true });

/** @param {Page} page */
export const clipboard = (page) => page.evaluate(() => navigator.clipboard.readText());

/** The text of each cell of a table's body. @param {Locator} part */
export const rows = (part) =>
  part.locator("tbody tr").evaluateAll((lines) => lines.map((line) => [...line.children].map((it) => it.textContent)));

/** The values of each series, as the first chart has them. @param {Page} page @returns {Promise<Record<string, unknown[]>>} */
export const plotted = (page) =>
  page.evaluate(() => {
    const canvas = document.querySelector("canvas");
    const datasets = (canvas && Chart.getChart(canvas)?.data.datasets) ?? [];
    return Object.fromEntries(datasets.map(({ label, data }) => [label, data]));
  });
