// Persisted aggregations: how far each has come, and its history at any span.

import { get, path, post } from "../lib/api.js";
import { div, fragment, span } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { boundsOf } from "../lib/range.js";
import { href, remember, requestHref } from "../lib/route.js";
import { DAY, TIME_STEPS, millisOf } from "../lib/steps.js";
import { catalogPage, deleteButton, stateBadge } from "../ui/catalog.js";
import { chart } from "../ui/chart.js";
import { field, linkButton, select } from "../ui/controls.js";
import { empty, notice } from "../ui/feedback.js";
import { card, meter } from "../ui/layout.js";
import { rangePicker } from "../ui/range.js";
import { region } from "../ui/region.js";
import { table } from "../ui/table.js";

/** @import { Column, Table } from "../lib/series.js" */
/** @import { Page, Visit } from "../ui/shell.js" */
/**
 * @typedef {{ index: string | null, reason: string }} Fault
 * @typedef {object} Persisted
 * @property {string} view
 * @property {string} tag
 * @property {{ index: string, interval: string, rollup: boolean, aggs?: object }} definition
 * @property {{ percent: number, stored_docs: number }} progress
 * @property {number} lag_millis
 * @property {number} size_in_bytes
 * @property {Fault | null} last_error
 * @property {Fault[]} gaps
 */

const AUTO_BUCKETS = 200;
const EXAMPLE = {
  index: "logs-*",
  time_field: "timestamp",
  interval: "1h",
  aggs: { service: { terms: { field: "service" } } },
};

/** @param {Persisted} item */
const nameOf = ({ view, tag }) => `${view}/${tag}`;

/** @type {Page} */
export const persisted = {
  name: "persisted",
  title: "Persisted",
  render: (visit) =>
    catalogPage(visit, {
      page: "persisted",
      title: "Persisted aggregations",
      purpose: "They keep the aggregates of every interval after the documents are gone, and roll up to any span.",
      createHref: requestHref("PUT", "/_persisted/my-view/hourly", EXAMPLE),
      list: async (signal) => /** @type {Persisted[]} */ ((await get("/_persisted", signal)).persisted),
      nameOf,
      columns: [
        { name: "State", kind: "text", of: (it) => (it.last_error ? "failing" : "active"), show: stateBadge },
        { name: "Index", kind: "text", of: (it) => it.definition.index },
        { name: "Interval", kind: "text", of: (it) => it.definition.interval },
        {
          name: "Stored",
          kind: "text",
          of: (it) => it.progress.percent,
          show: (it) => meter(it / 100, `${Math.floor(it)}%`),
        },
        { name: "Documents", kind: "number", of: (it) => it.progress.stored_docs },
        { name: "Lag", kind: "number", of: (it) => it.lag_millis, show: format.duration },
        { name: "Size", kind: "number", of: (it) => it.size_in_bytes, show: format.bytes },
      ],
      detail: (item) => detail(item, visit),
    }),
};

/** @param {Persisted} item @param {Visit} visit */
function detail(item, { params, signal }) {
  const { definition, last_error: error, gaps } = item;
  const [name, target] = [nameOf(item), path`/_persisted/${item.view}/${item.tag}`];
  const view = {
    name,
    range: params.get("range") ?? "all",
    span: params.get("span") ?? "auto",
    value: params.get("value") ?? "",
  };
  const save = () => remember(href("persisted", view));
  const spans = spansOf(definition.interval);
  const values = div("");

  /** @type {{ from: number, to: number } | undefined} */
  let period;
  const history = region(signal, async (signal) => {
    const bounds = boundsOf(view.range);
    const read = (/** @type {string | undefined} */ span) =>
      post(`${target}/_read?format=rows`, { start: bounds?.start, end: bounds?.end, span }, signal);
    const fitting = async () => {
      const { start, end } = await read("all");
      return (spans.find(({ millis }) => millis * AUTO_BUCKETS >= end - start) ?? spans[spans.length - 1]).name;
    };
    const used = definition.rollup ? (view.span === "auto" ? await fitting() : view.span) : undefined;
    const answer = await read(used);
    if (!answer.rows.length) return empty("Nothing is stored for this time range", "Choose a longer one.");
    period = { from: answer.start, to: answer.end - 1 };

    const result = tableOf(answer, definition.aggs, used === "all");
    const names = result.columns.filter(({ kind }) => kind === "number").map(({ name }) => name);
    const chosen = () => (names.includes(view.value) ? view.value : names[0]);
    const figure = div("");
    const draw = () =>
      figure.replaceChildren(
        fragment(
          chart(
            result,
            result.columns.findIndex(({ name }) => name === chosen()),
          ),
        ),
      );
    const choose = (/** @type {string} */ value) => {
      view.value = value;
      save();
      draw();
    };
    values.replaceChildren(field("Value", select("Value", names, chosen(), choose)));
    draw();
    const covered = `${format.time(answer.start)} to ${format.time(answer.end)} UTC. Span: ${used ?? definition.interval}.`;
    return fragment(figure, span("muted", covered), table(result));
  });
  /** @param {"range" | "span"} part */
  const set = (part) => (/** @type {string} */ value) => {
    view[part] = value;
    save();
    history.reload();
  };

  const actions = [
    linkButton("Edit", requestHref("PUT", target, definition)),
    deleteButton(name, target, "Its history goes with it, also that of indices that no longer exist.", "persisted"),
  ];
  const spanPicker = select("Span", ["auto", ...spans.map(({ name }) => name), "all"], view.span, set("span"));
  return card(
    name,
    actions,
    error && notice("bad", "The last run failed", error.reason),
    gaps.length > 0 && notice("warn", "The history has gaps", ...gaps.map((gap) => `${gap.index}: ${gap.reason}`)),
    div(
      "fields",
      field(
        "Time range",
        rangePicker(view.range, set("range"), () => period),
      ),
      definition.rollup && field("Span", spanPicker),
      values,
    ),
    history.element,
  );
}

/** The interval, and the longer steps that it tiles. @param {string} interval */
function spansOf(interval) {
  const own = millisOf(interval);
  const tiled = TIME_STEPS.filter(({ millis, isCalendar }) => millis > own && (isCalendar ? DAY : millis) % own === 0);
  return [{ name: interval, millis: own }, ...tiled];
}

/** The names of the aggregations whose keys may be numbers. @param {any} aggs @returns {string[]} */
const bucketNames = (aggs = {}) =>
  Object.entries(aggs).flatMap(([name, own]) => [
    ...(own.terms || own.rare_terms || own.histogram ? [name] : []),
    ...bucketNames(own.aggs ?? own.aggregations),
  ]);

/** @param {{ columns: string[], rows: Record<string, any>[] }} answer @param {unknown} aggs @param {boolean} isOneBucket @returns {Table} */
function tableOf({ columns, rows }, aggs, isOneBucket) {
  const buckets = bucketNames(aggs);
  const isKey = (/** @type {string} */ name) =>
    buckets.some((bucket) => name === bucket || name.endsWith(`.${bucket}`)) ||
    rows.some((row) => typeof row[name] === "string");
  const own = columns.filter((name) => name !== "time" && name !== "datetime");
  const keys = own.filter(isKey);
  /** @type {(kind: Column["kind"]) => (name: string) => Column} */
  const column = (kind) => (name) => ({ name, kind, adds: name === "doc_count" });
  const shown = [
    ...(isOneBucket && keys.length ? [] : ["time"]).map(column("time")),
    ...keys.map(column("key")),
    ...own.filter((name) => !keys.includes(name)).map(column("number")),
  ];
  return { columns: shown, rows: rows.map((row) => shown.map(({ name }) => row[name])) };
}
