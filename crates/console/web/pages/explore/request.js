// The search that a view stands for.

import { path, post } from "../../lib/api.js";
import { boundsOf } from "../../lib/range.js";
import { DAY, TIME_STEPS, roundStep, timeStep } from "../../lib/steps.js";
import { functionOf } from "./metrics.js";

/** @import { Field } from "../../lib/indices.js" */
/** @import { Group, Metric, View } from "./view.js" */
/**
 * @typedef {{ group: Group, name: string, width?: string, aggregation: object }} Level
 * @typedef {object} Search
 * @property {string} target
 * @property {object} body
 * @property {Level[]} levels Outermost first.
 * @property {{ from: number, to: number }} [period] The times that it covers.
 */

const TIME_BUCKETS = 100;
const BINS = 40;

/** @param {string} field */
const slug = (field) => field.replace(/\W+/g, "_");

/** @param {Metric} metric @param {number} place */
export const metricName = ({ fn, field }, place) => `${fn}_${slug(field)}_${place + 1}`;

/** Asks for the extent of the data first, to choose the widths of buckets. @param {View} view @param {Field[]} fields @param {AbortSignal} signal @returns {Promise<Search>} */
export async function planSearch(view, fields, signal) {
  const target = path`/${view.index}/_search`;
  const bounds = view.time ? boundsOf(view.range) : undefined;
  const filter = [
    bounds && { range: { [view.time]: { gte: bounds.start, lt: bounds.end, format: "strict_date_optional_time" } } },
    view.filter.trim() && { query_string: { query: view.filter, default_operator: "AND" } },
  ].filter(Boolean);
  const base = { size: 0, track_total_hits: true, ...(filter.length ? { query: { bool: { filter } } } : {}) };

  const ranged = view.groups.filter(({ how }) => how !== "top");
  const extents = Object.fromEntries(ranged.map(({ field }, place) => [`extent_${place}`, { stats: { field } }]));
  const { aggregations } = ranged.length
    ? await post(target, { ...base, aggs: extents }, signal)
    : { aggregations: {} };

  /** @type {Search["period"]} */
  let period = bounds;
  // Top values go outside, so that the same ones are followed along the whole axis.
  const levels = [...view.groups.filter(({ how }) => how === "top"), ...ranged].map((group, depth) => {
    const name = `by_${slug(group.field)}`;
    if (group.how === "top") return { group, name, aggregation: topValues(group, view) };
    const stats = aggregations[`extent_${ranged.indexOf(group)}`];
    const extent = { from: Number(stats.min), to: Number(stats.max), count: Number(stats.count) };
    const isInnermost = depth === view.groups.length - 1;
    if (group.how !== "time") {
      const isWhole = fields.some((field) => field.name === group.field && field.kind === "whole");
      return { group, name, ...bins(group, extent, isWhole, ranged.length) };
    }
    if (group.field === view.time && extent.count) period ??= extent;
    const own = group.field === view.time ? bounds : undefined;
    return { group, name, ...times(group, extent, own, isInnermost && ranged.length === 1) };
  });

  const metrics = view.metrics.map((metric, place) => metricAggregation(metric, place));
  /** @type {object} */
  let aggs = Object.assign({}, ...metrics);
  levels.toReversed().forEach(({ group, name, aggregation }, height) => {
    // Top values are ranked by the first metric, which they must therefore hold themselves.
    const inner = { ...(height > 0 && group.how === "top" ? metrics[0] : {}), ...aggs };
    aggs = { [name]: { ...aggregation, ...(Object.keys(inner).length ? { aggs: inner } : {}) } };
  });
  return { target, body: { ...base, aggs }, levels, period };
}

/** @param {Metric} metric @param {number} place */
function metricAggregation(metric, place) {
  const { type, percent } = functionOf(metric);
  const options = { field: metric.field, ...(percent ? { percents: [percent] } : {}) };
  return type ? { [metricName(metric, place)]: { [type]: options } } : {};
}

/** @param {Group} group @param {View} view */
function topValues({ field, size }, { metrics: [first], shardSize }) {
  const { type, percent } = functionOf(first);
  const order = type ? { order: { [metricName(first, 0) + (percent ? `.${percent}` : "")]: "desc" } } : {};
  const bounded = shardSize ? { shard_size: Number(shardSize), show_term_doc_count_error: true } : {};
  return { terms: { field, size: Number(size), ...order, ...bounded } };
}

/** @typedef {{ from: number, to: number, count: number }} Extent */

/** @param {Group} group @param {Extent} extent @param {boolean} isWhole @param {number} axes */
function bins({ field, size }, { from, to }, isWhole, axes) {
  const fitting = to > from ? roundStep(((to - from) / BINS) * axes ** 2) : 1;
  const interval = size === "auto" ? Math.max(fitting, Number(isWhole)) : Number(size);
  return { width: String(interval), aggregation: { histogram: { field, interval } } };
}

/**
 * @param {Group} group @param {Extent} extent @param {{ from: number, to: number } | undefined} bounds
 * @param {boolean} isFilled Whether empty buckets are kept, up to the edges of the range.
 */
function times({ field, size }, extent, bounds, isFilled) {
  const { from, to } = bounds ?? extent;
  // More buckets than documents, or than days where the dates have no time, would be mostly empty.
  const buckets = bounds ? TIME_BUCKETS : Math.max(1, Math.min(TIME_BUCKETS, extent.count));
  const least = extent.from % DAY === 0 && extent.to % DAY === 0 ? DAY : 0;
  const width = size === "auto" ? timeStep(Math.max((to - from) / buckets, least)).name : size;
  const isCalendar = TIME_STEPS.some((step) => step.name === width && step.isCalendar);
  const filling = isFilled ? { extended_bounds: { min: from, max: bounds ? to - 1 : to } } : { min_doc_count: 1 };
  const interval = { [isCalendar ? "calendar_interval" : "fixed_interval"]: width };
  return { width, aggregation: { date_histogram: { field, ...interval, ...filling } } };
}
