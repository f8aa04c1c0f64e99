// What an SQL query gave or stored.

import { div, fragment, span } from "../../lib/dom.js";
import * as format from "../../lib/format.js";
import { dimensionsOf } from "../../lib/series.js";
import { chart } from "../../ui/chart.js";
import { codeView } from "../../ui/code.js";
import { button } from "../../ui/controls.js";
import { empty, failure } from "../../ui/feedback.js";
import { card } from "../../ui/layout.js";
import { table } from "../../ui/table.js";

/** @import { Column, Table } from "../../lib/series.js" */

const MAX_CHARTS = 2;
const MAX_KEYS = 2;

/** @type {Record<string, Column["kind"]>} */
const KINDS = { timestamp: "time", date: "time", bigint: "number", double: "number" };

/**
 * @param {{ columns: { name: string, type: string }[], rows: any[][] }} answer @param {number} millis
 * @param {() => Promise<void>} download
 */
export function rowsCard({ columns, rows }, millis, download) {
  /** @type {Table} */
  const result = {
    rows,
    columns: columns.map(({ name, type }) => ({ name, kind: KINDS[type] ?? "key", show: format.text })),
  };
  // Among numbers alone, whole ones in front are the groups, as in `SELECT status, count(*)`.
  if (columns[0]?.type === "bigint" && dimensionsOf(result).axis === undefined) result.columns[0].kind = "bin";
  const problem = div("");
  const save = button("Download CSV", () => download().catch((error) => problem.replaceChildren(failure(error))));
  const title = `${format.count(rows.length, "row")} in ${format.duration(Math.round(millis))}`;
  return card(title, [save], problem, charts(result), table(result, { pageSize: 25 }));
}

/** Only for rows that look like groups: few keys, and one row for each. @param {Table} result */
function charts(result) {
  const { axis, keys } = dimensionsOf(result);
  if (axis === undefined || keys.length > MAX_KEYS || result.rows.length < 2) return undefined;
  const groups = new Set(result.rows.map((row) => format.text([axis, ...keys].map((place) => row[place]))));
  if (groups.size < result.rows.length) return undefined;
  // `time` is `datetime` in milliseconds.
  const values = result.columns.flatMap(({ kind, name }, place) => (kind === "number" && name !== "time" ? place : []));
  return fragment(...values.slice(0, MAX_CHARTS).map((place) => chart(result, place)));
}

/** @param {{ commands: string[], stored: number }} answer @param {boolean} isTest */
export function commandsCard({ commands, stored }, isTest) {
  const title = isTest
    ? `Test: ${format.count(commands.length, "command")}`
    : `Stored ${format.count(stored, "sample")}`;
  return card(
    title,
    [isTest && span("muted", "Nothing was stored")],
    commands.length
      ? codeView("Commands", "text", commands.join("\n"))
      : empty("No commands", "The query gave no row with a time, an entity and a new value."),
  );
}
