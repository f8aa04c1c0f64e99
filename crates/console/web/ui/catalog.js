// A page that lists definitions, and shows the chosen one below the list.

import { call } from "../lib/api.js";
import { div, fragment, h } from "../lib/dom.js";
import { href } from "../lib/route.js";
import { button, linkButton } from "./controls.js";
import { ask } from "./dialog.js";
import { badge, empty } from "./feedback.js";
import { heading } from "./layout.js";
import { region } from "./region.js";
import { table } from "./table.js";

/**
 * @template Item
 * @typedef {object} Catalog
 * @property {string} page
 * @property {string} title
 * @property {string} purpose What these are for, said while there are none.
 * @property {string} createHref
 * @property {(signal: AbortSignal) => Promise<Item[]>} list
 * @property {(item: Item) => string} nameOf
 * @property {(import("../lib/series.js").Column & { of: (item: Item) => unknown })[]} columns
 * @property {(item: Item) => Node} detail
 */

/** @type {Record<string, import("./feedback.js").Tone>} */
const STATE_TONES = { active: "good", succeeded: "good", failing: "bad", failed: "bad" };

/** @template Item @param {import("./shell.js").Visit} visit @param {Catalog<Item>} catalog */
export async function catalogPage({ params, signal }, catalog) {
  const { page, title, purpose, createHref, list, nameOf, columns, detail } = catalog;
  const items = await list(signal);
  if (!items.length) {
    const nothing = empty(`No ${title.toLowerCase()} yet`, purpose, linkButton("Create one in the editor", createHref));
    return fragment(heading(title), div("card", nothing));
  }
  const name = params.get("name") ?? nameOf(items[0]);
  const chosen = items.find((item) => nameOf(item) === name);

  /** @param {string} own */
  const show = (own) => h("a", { href: href(page, { name: own }), ariaCurrent: own === name ? "true" : null }, own);
  /** @param {Item[]} current */
  const overview = (current) => {
    const rows = current.map((item) => [nameOf(item), ...columns.map((column) => column.of(item))]);
    return table({ columns: [{ name: "Name", kind: "text", show }, ...columns], rows }, { pageSize: 8 });
  };
  let fetched = /** @type {Item[] | undefined} */ (items);
  const listing = region(signal, async (signal) => {
    const current = fetched ?? (await list(signal));
    fetched = undefined;
    return overview(current);
  });
  return fragment(
    heading(title, linkButton("New", createHref)),
    h("section", { className: "card", ariaLabel: title }, listing.keepFresh()),
    // One that cannot be shown must not hide the list.
    chosen
      ? region(signal, async () => detail(chosen)).element
      : div("card", empty(`There is no ${name}`, "It may have been deleted. Choose one above.")),
  );
}

/** @param {string} state Of a definition, or of one of its runs. */
export const stateBadge = (state) => badge(STATE_TONES[state] ?? "plain", state);

/** @param {string} name @param {string} target @param {string} consequence @param {string} page */
export const deleteButton = (name, target, consequence, page) =>
  button("Delete", async () => {
    if (!(await ask(`Delete ${name}?`, [h("p", {}, consequence)], "Delete", () => call("DELETE", target)))) return;
    history.replaceState(null, "", href(page));
    dispatchEvent(new HashChangeEvent("hashchange"));
  });
