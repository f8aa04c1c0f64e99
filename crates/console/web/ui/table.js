// A table that sorts and pages.

import { div, fragment, h, span } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { button } from "./controls.js";

/** @import { Column, Table } from "../lib/series.js" */

const collator = new Intl.Collator("en", { numeric: true });

/** @param {Table} table @param {{ pageSize?: number }} [options] */
export function table({ columns, rows }, { pageSize = 15 } = {}) {
  let [sorted, first] = [rows, 0];
  const body = h("tbody");
  const position = span("muted");
  const previous = button("Previous", () => adjust(first - pageSize));
  const next = button("Next", () => adjust(first + pageSize));
  const headers = columns.map((column, place) => {
    const name = column.kind === "time" && !column.show ? `${column.name} (UTC)` : column.name;
    return h(
      "th",
      { scope: "col", className: column.kind },
      button(name, () => sort(place)),
    );
  });
  const scroller = div("scroll", h("table", {}, h("thead", {}, h("tr", {}, ...headers)), body));
  scroller.onscroll = () => scroller.toggleAttribute("data-adjusted", scroller.scrollLeft > 0);
  const element = div("table", scroller, rows.length > pageSize && div("row end pager", position, previous, next));

  /** @param {number} place */
  function sort(place) {
    const isDescending = headers[place].ariaSort !== "descending";
    headers.forEach((header) => (header.ariaSort = null));
    headers[place].ariaSort = isDescending ? "descending" : "ascending";
    sorted = rows.toSorted(({ [place]: a }, { [place]: b }) => {
      if (a == null || b == null) return Number(a == null) - Number(b == null);
      return isDescending ? compare(b, a) : compare(a, b);
    });
    adjust(0);
  }

  /** @param {number} start */
  function adjust(start) {
    first = start;
    element.toggleAttribute("data-adjusted", first > 0 || sorted !== rows);
    draw();
  }

  function draw() {
    const page = sorted.slice(first, first + pageSize);
    const lines = page.map((row) => h("tr", {}, ...columns.map((column, place) => cell(column, row[place]))));
    body.replaceChildren(fragment(...lines));
    position.textContent = `${format.number(first + 1)}–${format.number(first + page.length)} of ${format.number(rows.length)}`;
    previous.disabled = first === 0;
    next.disabled = first + pageSize >= rows.length;
  }

  draw();
  return element;
}

/** @param {any} a @param {any} b */
function compare(a, b) {
  if (isNumeric(a) && isNumeric(b)) return Number(a > b) - Number(a < b);
  return collator.compare(format.text(a), format.text(b));
}

/** @param {unknown} value */
const isNumeric = (value) => typeof value === "number" || typeof value === "bigint";

/** @param {Column} column @param {any} value */
function cell({ kind, show }, value) {
  if (value == null) return h("td", { className: kind }, span("muted", "–"));
  const isRounded = !show && kind === "number" && isNumeric(value);
  const content = (show ?? (isRounded ? format.number : kind === "time" ? format.time : format.text))(value);
  const title = isRounded ? String(value) : "";
  return h("td", { className: kind, title }, typeof content === "string" ? span("value", content) : content);
}
