// Where the time of each aggregation went.

import { div, h, span } from "../../lib/dom.js";
import * as format from "../../lib/format.js";
import { card } from "../../ui/layout.js";
import { table } from "../../ui/table.js";

/** @import { Column } from "../../lib/series.js" */
/**
 * @typedef {object} Costs
 * @property {string} name
 * @property {string} type
 * @property {Record<string, number>} breakdown Nanoseconds by phase.
 * @property {number} memory_in_bytes
 * @property {string} [collect_mode]
 * @property {Costs[]} [children]
 */

const PHASES = ["build", "collect", "states", "reduce", "render"];

/** @param {{ rounds: number, aggregations: Costs[], persisted?: unknown }} profile */
export function profileCard({ rounds, aggregations, persisted }) {
  /** @type {(costs: Costs, depth: number) => any[][]} */
  const flatten = ({ name, type, breakdown, memory_in_bytes, collect_mode, children = [] }, depth) => {
    const times = PHASES.map((phase) => breakdown[phase]);
    const own = [
      `${"\u2003".repeat(depth)}${name}`,
      type.replace(/^[a-z]+terms$/, "terms"),
      times,
      ...times,
      memory_in_bytes,
      collect_mode,
    ];
    return [own, ...children.flatMap((child) => flatten(child, depth + 1))];
  };
  const rows = aggregations.flatMap((costs) => flatten(costs, 0));
  const longest = Math.max(1, ...rows.map(([, , times]) => sum(times)));

  /** @param {number[]} times */
  const bar = (times) =>
    div(
      "phases",
      ...times.map((nanos, place) =>
        h("span", { className: PHASES[place], title: PHASES[place], style: { width: `${(nanos / longest) * 100}%` } }),
      ),
    );
  const show = (/** @type {number} */ nanos) => `${(nanos / 1e6).toFixed(2)} ms`;
  /** @type {Column[]} */
  const columns = [
    { name: "Aggregation", kind: "text" },
    { name: "Type", kind: "text" },
    { name: "Time", kind: "text", show: bar },
    ...PHASES.map((name) => /** @type {Column} */ ({ name, kind: "number", show })),
    { name: "Memory", kind: "number", show: format.bytes },
    { name: "Collect mode", kind: "text" },
  ];
  const key = div("legend", ...PHASES.map((phase) => span("row", span(`swatch ${phase}`), phase)));
  const source = persisted ? " Stored states of a persisted aggregation gave the answer." : "";
  const note = `${format.count(rounds, "round")} to the shards. Times add up over shards and include what is nested.`;
  return rows.length ? card("Profile", [key], table({ columns, rows }), span("muted", note + source)) : undefined;
}

/** @param {number[]} numbers */
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
