// The functions that Explore offers.

/**
 * @typedef {object} MetricFunction
 * @property {string} label
 * @property {string} [type] The aggregation; a count needs none.
 * @property {number} [percent]
 * @property {boolean} [adds]
 * @property {string} [estimate] When its values are not exact.
 */

const DISTINCT = "Distinct counts are exact up to 3,000, and have a standard error of 0.8% above that.";
const PERCENTILES = "Percentiles are exact for up to 2,048 distinct values, and otherwise within 0.8%.";

/** @type {Map<string, MetricFunction>} */
export const FUNCTIONS = new Map([
  ["count", { label: "Count", adds: true }],
  ["sum", { label: "Sum", type: "sum", adds: true }],
  ["avg", { label: "Average", type: "avg" }],
  ["min", { label: "Minimum", type: "min" }],
  ["max", { label: "Maximum", type: "max" }],
  ["p50", { label: "Median", type: "percentiles", percent: 50, estimate: PERCENTILES }],
  ["p95", { label: "95th percentile", type: "percentiles", percent: 95, estimate: PERCENTILES }],
  ["p99", { label: "99th percentile", type: "percentiles", percent: 99, estimate: PERCENTILES }],
  ["distinct", { label: "Distinct count", type: "cardinality", estimate: DISTINCT }],
]);

/** @param {import("./view.js").Metric} metric */
export function functionOf({ fn }) {
  const known = FUNCTIONS.get(fn);
  if (!known) throw new Error(`There is no metric [${fn}].`);
  return known;
}
