// Turns the rows of a table into the series of a chart.

import { text, time } from "./format.js";

/**
 * @typedef {object} Column
 * @property {string} name
 * @property {"time" | "bin" | "key" | "number" | "text"} kind A bin is the lower edge of a range of numbers.
 * @property {boolean} [adds] Whether the values of several groups add up, and so can be stacked.
 * @property {(value: any) => import("./dom.js").Child} [show] In place of the kind's own form.
 *
 * @typedef {{ columns: Column[], rows: any[][] }} Table The first time, bin or key is the axis of its charts.
 * @typedef {{ places: (string | number)[], series: { name: string, values: (number | null)[] }[] }} Pivot
 */

/** @param {Column} column */
const isDimension = ({ kind }) => kind === "time" || kind === "bin" || kind === "key";

/** The places of the axis and of the columns that tell series apart. @param {Table} table */
export function dimensionsOf({ columns }) {
  const places = [...columns.keys()].filter((place) => isDimension(columns[place]));
  const axis = places.find((place) => columns[place].kind !== "key") ?? places.at(0);
  return { axis, keys: places.filter((place) => place !== axis) };
}

/**
 * Keeps the `most` series with the largest values, and counts the others. They stay in the order of the rows, so that
 * a series has one colour in all the charts of a table.
 * @param {Table} table @param {number} axis @param {number[]} keys @param {number} value @param {number} most
 * @returns {Pivot & { leftOut: number }}
 */
export function pivot({ columns, rows }, axis, keys, value, most) {
  const { kind } = columns[axis];
  /** @type {Set<string | number>} */
  const seen = new Set();
  /** @type {Map<string, { weight: number, values: Map<string | number, number> }>} */
  const groups = new Map();
  for (const row of rows.filter((row) => kind === "key" || row[axis] != null)) {
    const place = kind === "key" ? text(row[axis]) : Number(kind === "time" ? new Date(row[axis]) : row[axis]);
    seen.add(place);
    const name = keys.length ? keys.map((key) => label(columns[key], row[key])).join(" · ") : columns[value].name;
    const group = groups.get(name) ?? { weight: 0, values: new Map() };
    groups.set(name, group);
    const amount = Number(row[value] ?? NaN);
    if (!Number.isFinite(amount)) continue;
    group.weight += Math.abs(amount);
    group.values.set(place, amount);
  }
  const places = kind === "key" ? [...seen] : [...seen].sort((a, b) => Number(a) - Number(b));
  const filled = [...groups].filter(([, { values }]) => values.size > 0);
  const largest = new Set(filled.toSorted(([, a], [, b]) => b.weight - a.weight).slice(0, most));
  const series = filled
    .filter((entry) => largest.has(entry))
    .map(([name, { values }]) => ({ name, values: places.map((at) => values.get(at) ?? null) }));
  return { places, series, leftOut: filled.length - series.length };
}

/** @param {Column} column @param {unknown} key */
const label = ({ kind }, key) => (kind === "time" && typeof key === "number" ? time(key) : text(key));
