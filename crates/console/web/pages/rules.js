// Rules: their state, what they would have reported in the past, and what they did report.

import { get, path, post } from "../lib/api.js";
import { fragment, h, span } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { stringify } from "../lib/json.js";
import { boundsOf } from "../lib/range.js";
import { href, remember, requestHref } from "../lib/route.js";
import { millisOf, timeStep } from "../lib/steps.js";
import { catalogPage, deleteButton, stateBadge } from "../ui/catalog.js";
import { chart } from "../ui/chart.js";
import { linkButton } from "../ui/controls.js";
import { badge, empty, notice } from "../ui/feedback.js";
import { card, facts } from "../ui/layout.js";
import { rangePicker } from "../ui/range.js";
import { region } from "../ui/region.js";
import { table } from "../ui/table.js";

/** @import { Column, Table } from "../lib/series.js" */
/** @import { Page, Visit } from "../ui/shell.js" */
/**
 * @typedef {object} Rule
 * @property {string} name
 * @property {{ index: string | string[], time_field: string, window: string, [option: string]: any }} definition
 * @property {{ state: string, evaluated_until: number | null, lag_millis: number, pending_deliveries: number,
 *   warning?: string }} status
 * @property {{ reason: string } | null} last_error
 *
 * @typedef {{ window_end: number, kind?: string, group?: object, metrics?: Record<string, unknown> }} Firing
 */

const BACKTEST_BUCKETS = 100;
const LATEST_FIRINGS = 100;
const EXAMPLE = {
  index: "logs-*",
  time_field: "timestamp",
  filter: "status:>=500",
  group_by: ["service"],
  window: "1m",
  metrics: { errors: { function: "count" } },
  condition: "errors >= 10",
};

/** @type {Page} */
export const rules = {
  name: "rules",
  title: "Rules",
  render: (visit) =>
    catalogPage(visit, {
      page: "rules",
      title: "Rules",
      purpose: "A rule aggregates each window of time by group, and fires for the groups that meet its condition.",
      createHref: requestHref("PUT", "/_rules/my-rule", EXAMPLE),
      list: async (signal) => /** @type {Rule[]} */ ((await get("/_rules", signal)).rules),
      nameOf: (rule) => rule.name,
      columns: [
        { name: "State", kind: "text", of: (it) => it.status.state, show: stateBadge },
        { name: "Index", kind: "text", of: (it) => it.definition.index },
        { name: "Window", kind: "text", of: (it) => it.definition.window },
        { name: "Evaluated until", kind: "time", of: (it) => it.status.evaluated_until },
        { name: "Lag", kind: "number", of: (it) => it.status.lag_millis, show: format.duration },
        { name: "Waiting deliveries", kind: "number", of: (it) => it.status.pending_deliveries },
      ],
      detail: (rule) => detail(rule, visit),
    }),
};

/** @param {Rule} rule @param {Visit} visit */
function detail(rule, { params, signal }) {
  const { name, definition, status, last_error: error } = rule;
  const target = path`/_rules/${name}`;
  const code = (/** @type {unknown} */ value) =>
    value != null && h("code", {}, typeof value === "string" ? value : stringify(value));
  const summary = card(
    name,
    [
      linkButton("Edit", requestHref("PUT", target, definition)),
      deleteButton(name, target, "Its firings stay.", "rules"),
    ],
    error && notice("bad", "The rule is failing", error.reason),
    status.warning && notice("warn", "The rule may never fire", status.warning),
    facts({
      Condition: code(definition.condition),
      "Absent for": definition.absent_for,
      Filter: code(definition.filter),
      "Grouped by": [definition.group_by ?? []].flat().join(", "),
      Every: definition.every,
      Delay: definition.delay,
      "Suppressed for": definition.suppress_for,
      Webhook: definition.webhook?.url,
    }),
  );

  let range = params.get("range") ?? "24h";
  const replay = region(signal, (signal) => backtest(rule, range, signal));
  const picker = rangePicker(range, (chosen) => {
    range = chosen;
    remember(href("rules", { name, range }));
    replay.reload();
  });
  const latest = region(signal, (signal) => firings(rule, signal));
  return fragment(summary, card("Backtest", [picker], replay.element), card("Firings", [], latest.keepFresh()));
}

/** @param {Rule} rule @param {string} range @param {AbortSignal} signal */
async function backtest(rule, range, signal) {
  const window = millisOf(rule.definition.window) || 1;
  const bounds = boundsOf(range) ?? (await allEvents(rule, window, signal));
  /** @type {{ firings: Firing[] }} */
  const { firings } = await post(path`/_rules/${rule.name}/_test`, { start: bounds.start, end: bounds.end }, signal);
  if (!firings.length) return empty("It would not have fired", "No window in this time range meets the rule.");

  const { millis } = timeStep((bounds.to - bounds.from) / BACKTEST_BUCKETS);
  const bucketOf = (/** @type {number} */ at) => Math.floor(at / millis) * millis;
  /** @type {Map<string, [number, string, number]>} */
  const counts = new Map();
  for (const { window_end, group, kind } of firings) {
    const label = [...Object.values(group ?? {}), ...(kind ? [kind] : [])].map(format.text).join(" · ") || "firings";
    const key = `${bucketOf(window_end)} ${label}`;
    counts.set(key, [bucketOf(window_end), label, (counts.get(key)?.[2] ?? 0) + 1]);
  }
  // Rows without a value stretch the axis over the quiet times.
  const quiet = [];
  for (let at = bucketOf(bounds.from); at <= bounds.to; at += millis) quiet.push([at, "", null]);
  /** @type {Column[]} */
  const columns = [
    { name: "time", kind: "time" },
    { name: "group", kind: "key" },
    { name: "Firings", kind: "number", adds: true },
  ];
  const note = `It would have fired ${format.count(firings.length, "time")}. A backtest stores and sends nothing.`;
  return fragment(
    chart({ columns, rows: [...quiet, ...counts.values()] }, 2),
    span("muted", note),
    table(firingTable(firings.toReversed()), { pageSize: 5 }),
  );
}

/** From the first event to the end of the last one's window. @param {Rule} rule @param {number} window @param {AbortSignal} signal */
async function allEvents({ definition }, window, signal) {
  const body = { size: 0, aggs: { times: { stats: { field: definition.time_field } } } };
  const { aggregations } = await post(path`/${String(definition.index)}/_search?ignore_unavailable`, body, signal);
  const [from, last] = [aggregations?.times.min ?? Date.now(), aggregations?.times.max ?? Date.now()];
  return { start: from, end: last + window, from, to: last + window };
}

/** @param {Rule} rule @param {AbortSignal} signal */
async function firings({ name, definition }, signal) {
  const index = definition.firings_index ?? "rule-firings";
  const sort = { window_end: { order: "desc", unmapped_type: "date" } };
  const body = { size: LATEST_FIRINGS, track_total_hits: true, query: { term: { rule: name } }, sort };
  /** @type {{ hits: { total: { value: number }, hits: { _source: Firing & { unindexed?: object } }[] } }} */
  const { hits } = await post(path`/${index}/_search?ignore_unavailable`, body, signal);
  if (!hits.hits.length) return empty("No firings yet", "They appear here as windows meet the rule.");
  const latest = hits.hits.map(({ _source }) => ({ ..._source, ..._source.unindexed }));
  const note = hits.total.value > latest.length && `The latest ${latest.length} of ${format.number(hits.total.value)}.`;
  return fragment(table(firingTable(latest), { pageSize: 10 }), note && span("muted", note));
}

/** @param {Firing[]} firings @returns {Table} */
function firingTable(firings) {
  const metrics = [...new Set(firings.flatMap((firing) => Object.keys(firing.metrics ?? {})))];
  /** @param {string} kind */
  const show = (kind) => badge(kind === "fired" || kind === "absent" ? "warn" : "good", kind);
  return {
    columns: [
      { name: "Window end", kind: "time" },
      { name: "Kind", kind: "text", show },
      { name: "Group", kind: "text" },
      ...metrics.map((name) => /** @type {Column} */ ({ name, kind: "number" })),
    ],
    rows: firings.map((it) => [
      it.window_end,
      it.kind ?? "fired",
      it.group,
      ...metrics.map((name) => it.metrics?.[name]),
    ]),
  };
}
