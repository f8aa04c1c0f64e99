// The picker for a time range.

import { div, fragment } from "../lib/dom.js";
import { between } from "../lib/range.js";
import { DAY } from "../lib/steps.js";
import { input, select } from "./controls.js";

/** @type {[string, string][]} */
const PRESETS = [
  ["all", "All time"],
  ["15m", "Last 15 minutes"],
  ["1h", "Last hour"],
  ["24h", "Last 24 hours"],
  ["7d", "Last 7 days"],
  ["30d", "Last 30 days"],
  ["365d", "Last 365 days"],
  ["custom", "From … to …"],
];

/**
 * @param {string} range @param {(range: string) => unknown} onChange
 * @param {() => { from: number, to: number } | undefined} [shown] What a custom range starts as.
 */
export function rangePicker(range, onChange, shown) {
  const edges = div("row");
  const element = div("row");

  /** @param {string} custom */
  function showEdges(custom) {
    const inputs = ["From (UTC)", "To (UTC)"].map((name, place) => {
      const value = custom.split("..")[place].replace("Z", "");
      return input(name, { type: "datetime-local", step: "1", value, title: name }, () => {
        const [from, to] = inputs.map((edge) => edge.valueAsNumber);
        if (!Number.isNaN(from + to)) onChange(between(from, to));
      });
    });
    edges.replaceChildren(fragment(...inputs));
  }

  /** @param {string} choice */
  function choose(choice) {
    edges.replaceChildren();
    if (choice !== "custom") return onChange(choice);
    const { from, to } = shown?.() ?? { from: Date.now() - DAY, to: Date.now() };
    const custom = between(Math.floor(from / 1000) * 1000, Math.floor(to / 1000 + 1) * 1000);
    showEdges(custom);
    return onChange(custom);
  }

  const isCustom = range.includes("..");
  if (isCustom) showEdges(range);
  element.append(select("Time range", PRESETS, isCustom ? "custom" : range, choose), edges);
  return element;
}
