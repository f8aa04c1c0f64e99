// What Explore shows, and its form in the address.

import { href } from "../../lib/route.js";

/**
 * @typedef {object} Group
 * @property {string} how `top` values, `time` or `bins` of numbers.
 * @property {string} size The number of values, or the width of a bucket, which may be `auto`.
 * @property {string} field
 *
 * @typedef {{ fn: string, field: string }} Metric
 *
 * @typedef {object} View
 * @property {string} index
 * @property {string} time The field that the range applies to, if any.
 * @property {string} range
 * @property {string} filter
 * @property {Group[]} groups
 * @property {Metric[]} metrics At least one.
 * @property {string} shardSize
 * @property {string} style
 * @property {string} live
 */

/** @type {Metric} */
export const COUNT = { fn: "count", field: "" };

/** @param {View} view */
export function viewHref({ groups, metrics, filter, shardSize, ...rest }) {
  return href("explore", {
    ...rest,
    q: filter,
    group: groups.map(({ how, size, field }) => `${how}:${size}:${field}`),
    metric: metrics.map(({ fn, field }) => (field ? `${fn}:${field}` : fn)),
    shard_size: shardSize,
  });
}

/** What the address lacks is left empty. @param {URLSearchParams} params @param {string} index @returns {View} */
export function readView(params, index) {
  const text = (/** @type {string} */ name) => params.get(name) ?? "";
  const parts = (/** @type {string} */ name) => params.getAll(name).map((value) => value.split(":"));
  return {
    index,
    time: text("time"),
    range: text("range") || "all",
    filter: text("q"),
    groups: parts("group").map(([how, size, ...field]) => ({ how, size, field: field.join(":") })),
    metrics: parts("metric").map(([fn, ...field]) => ({ fn, field: field.join(":") })),
    shardSize: text("shard_size"),
    style: text("style"),
    live: text("live"),
  };
}

/** @param {import("../../lib/indices.js").Field} field @returns {Group} */
export function groupBy({ name, kind }) {
  if (kind === "date") return { how: "time", size: "auto", field: name };
  return kind === "label" ? { how: "top", size: "10", field: name } : { how: "bins", size: "auto", field: name };
}
