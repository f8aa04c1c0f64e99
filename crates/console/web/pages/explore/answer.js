// Reads the nested buckets of an answer as a table, with what is known about its errors.

import { functionOf } from "./metrics.js";
import { metricName } from "./request.js";

/** @import { Column, Table } from "../../lib/series.js" */
/** @import { Level } from "./request.js" */
/** @import { View } from "./view.js" */
/**
 * @typedef {object} Accuracy
 * @property {number} errorBound The most that a count can be short by; infinite if the server cannot tell.
 * @property {number} others Documents in groups that are not shown.
 * @property {number} lacking Documents that are in no group. Those with several values can hide some.
 */

/** @param {View} view @param {Level[]} levels @param {any} answer @returns {Table & Accuracy} */
export function readAnswer({ groups, metrics, shardSize }, levels, answer) {
  const accuracy = { errorBound: 0, others: 0, lacking: 0 };
  const hasBounds = Boolean(shardSize) && groups.some(({ how }) => how === "top");
  const depths = groups.map((group) => levels.findIndex((level) => level.group === group));
  /** @type {any[][]} */
  const rows = [];

  /** @param {any} bucket @param {unknown[]} keys @param {number} bound */
  function visit(bucket, keys, bound) {
    const level = levels.at(keys.length);
    if (!level) {
      const values = metrics.map((metric, place) => {
        const own = functionOf(metric).type ? bucket[metricName(metric, place)] : { value: bucket.doc_count };
        return own.values ? Object.values(own.values)[0] : own.value;
      });
      rows.push([...depths.map((depth) => keys[depth]), ...values, ...(hasBounds ? [bound] : [])]);
      return;
    }
    const { buckets, sum_other_doc_count: others = 0 } = bucket[level.name];
    accuracy.others += others;
    accuracy.errorBound = Math.max(accuracy.errorBound, boundOf(bucket[level.name]));
    let lacking = bucket.doc_count - others;
    for (const inner of buckets) {
      lacking -= inner.doc_count;
      const key = level.group.how === "top" ? (inner.key_as_string ?? inner.key) : inner.key;
      visit(inner, [...keys, key], Math.max(bound, boundOf(inner)));
    }
    accuracy.lacking += Math.max(0, lacking);
  }
  visit({ ...answer.aggregations, doc_count: answer.hits.total.value }, [], 0);

  /** @type {Column[]} */
  const columns = groups.map(({ how, field }) => ({
    name: field,
    kind: how === "top" ? "key" : how === "time" ? "time" : "bin",
  }));
  if (columns[0] && columns[0].kind !== "key") rows.sort(([a], [b]) => Number(a) - Number(b));
  for (const metric of metrics) {
    const { label, type, adds } = functionOf(metric);
    columns.push({ name: type ? `${label} of ${metric.field}` : label, kind: "number", adds });
  }
  if (hasBounds) columns.push({ name: "Error bound", kind: "number" });
  return { columns, rows, ...accuracy };
}

/** @param {{ doc_count_error_upper_bound?: number }} part */
const boundOf = ({ doc_count_error_upper_bound: bound = 0 }) => (bound < 0 ? Infinity : bound);
