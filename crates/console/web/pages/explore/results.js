// The answer to a view: its charts, table and profile.

import { div, fragment, span } from "../../lib/dom.js";
import * as format from "../../lib/format.js";
import { chart } from "../../ui/chart.js";
import { button, segmented } from "../../ui/controls.js";
import { badge, empty } from "../../ui/feedback.js";
import { card, facts } from "../../ui/layout.js";
import { table } from "../../ui/table.js";
import { readAnswer } from "./answer.js";
import { functionOf } from "./metrics.js";
import { profileCard } from "./profile.js";

/** @import { View } from "./view.js" */

/**
 * @param {View} view @param {import("./request.js").Level[]} levels @param {any} answer
 * @param {{ widen: () => void, restyle: (style: string) => void }} actions
 */
export function results(view, levels, answer, { widen, restyle }) {
  const documents = answer.hits.total.value;
  const result = readAnswer(view, levels, answer);
  if (!documents || !result.rows.length) return div("card", nothing(view, documents, widen));

  const figures = div("stack");
  /** @param {string} style */
  const draw = (style) =>
    figures.replaceChildren(fragment(...view.metrics.map((_, it) => chart(result, levels.length + it, style))));
  const totals = () => result.columns.map(({ name }, place) => [name, format.number(result.rows[0][place] ?? NaN)]);
  if (levels.length) draw(view.style);
  else figures.append(div("totals", facts(Object.fromEntries(totals()))));

  const styles = segmented(
    "Chart style",
    [
      ["", "Auto"],
      ["bars", "Bars"],
      ["lines", "Lines"],
    ],
    view.style,
    (style) => {
      restyle(style);
      draw(style);
    },
  );
  const estimates = new Set(view.metrics.map((metric) => functionOf(metric).estimate).filter(Boolean));
  const notes = [
    ...levels.map(
      ({ group, width }) => width && `One bucket per ${width}${group.how === "bins" ? ` of ${group.field}` : ""}.`,
    ),
    result.others > 0 && `Groups that are not shown hold ${format.count(result.others, "document")}.`,
    result.lacking > 0 && `Left out for lack of a value to group by: ${format.count(result.lacking, "document")}.`,
    ...estimates,
  ].filter(Boolean);
  const title = `${format.count(documents, "document")} in ${format.duration(answer.took)}`;
  const bound = accuracy(result.errorBound, estimates.size > 0);
  return fragment(
    card(title, [bound, levels.length > 0 && styles], figures, span("muted", notes.join(" "))),
    card("Table", [], table(result)),
    profileCard(answer.profile),
  );
}

/** @param {number} bound @param {boolean} hasEstimates */
function accuracy(bound, hasEstimates) {
  if (bound === 0) return badge("good", `${hasEstimates ? "Exact groups" : "Exact"} · error bound 0`);
  return badge("warn", `Approximate · error bound ${Number.isFinite(bound) ? format.number(bound) : "unknown"}`);
}

/** @param {View} view @param {number} documents @param {() => void} widen */
function nothing({ range, time, filter, index }, documents, widen) {
  if (documents) return empty("Nothing to group", "No matching document has a value in every field of the groups.");
  if (time && range !== "all") {
    return empty("No documents in this time range", "The data may be older or newer.", button("Show all time", widen));
  }
  return empty("No documents", filter ? "Nothing matches the filter." : `${index} is empty.`);
}
