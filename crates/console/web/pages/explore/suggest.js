// A first view of an index, chosen from what its data looks like.

import { path, post } from "../../lib/api.js";
import { isNumber } from "../../lib/indices.js";
import { COUNT, groupBy } from "./view.js";

/** @import { Field } from "../../lib/indices.js" */
/** @import { View } from "./view.js" */
/** @typedef {Field & { distinct: number, values: number, earliest?: number, latest?: number }} Surveyed */

const SURVEYED_OF_A_KIND = 12;
/** The last two are asked only of dates. */
const FIGURES = ["cardinality", "value_count", "min", "max"];
const MAX_SERIES = 10;
/** Numbers that name things or periods, and so are not worth measuring. */
const NOT_A_MEASURE = /(^|[._ ])(id|no|nr|number|code|zip|year|month|day|column_1)_?$/i;

/**
 * @param {string} index @param {Field[]} fields @param {AbortSignal} signal
 * @returns {Promise<Pick<View, "time" | "groups" | "metrics">>}
 */
export async function suggest(index, fields, signal) {
  const { documents, surveyed } = await survey(index, fields, signal);
  const mostDistinct = surveyed.toSorted((a, b) => b.distinct - a.distinct);
  const date = mostDistinct.find(({ kind }) => kind === "date");
  const labels = mostDistinct.filter(({ kind, distinct }) => kind === "label" && distinct > 1);
  // A split leaves out the documents that lack its field.
  const few = labels.find((it) => it.distinct <= MAX_SERIES && it.distinct < documents && it.values >= documents * 0.9);
  const numbers = fields.filter(isNumber);
  const measure = numbers.find(({ name }) => !NOT_A_MEASURE.test(name));
  const time = (date ?? fields.find(({ kind }) => kind === "date"))?.name ?? "";

  /** Where each group is one row, counting says nothing. @param {Field[]} by @param {boolean} isRowEach */
  const view = (by, isRowEach) => ({
    time,
    groups: by.map(groupBy),
    metrics: [isRowEach && measure ? { fn: "avg", field: measure.name } : COUNT],
  });
  // Distinct counts are estimates in a large index.
  const isAboutAll = (/** @type {number} */ amount) => Math.abs(amount - documents) <= documents * 0.03;

  if (date && date.distinct > 1) {
    // Readings are taken on the minute, and events happen at any time.
    const isRegular = [date.earliest, date.latest].every((at) => Number(at) % 60_000 === 0);
    const source = labels.find(({ distinct }) => isAboutAll(distinct * date.distinct));
    if (isRegular && measure && isAboutAll(date.distinct)) return view([date], true);
    if (isRegular && measure && source) return view([date, source], true);
    return view(few ? [date, few] : [date], false);
  }
  const label = few ?? labels.at(-1);
  if (label) return view([label], isAboutAll(label.distinct));
  const only = measure ?? numbers.at(0) ?? surveyed.at(0);
  return view(only ? [only] : [], false);
}

/** @param {string} index @param {Field[]} fields @param {AbortSignal} signal */
async function survey(index, fields, signal) {
  const some = (/** @type {string} */ kind) => fields.filter((it) => it.kind === kind).slice(0, SURVEYED_OF_A_KIND);
  const chosen = [...some("date"), ...some("label")];
  const aggs = chosen.flatMap(({ name, kind }, place) =>
    (kind === "date" ? FIGURES : FIGURES.slice(0, 2)).map((type) => [`${type}_${place}`, { [type]: { field: name } }]),
  );
  const body = { size: 0, track_total_hits: true, aggs: Object.fromEntries(aggs) };
  const { hits, aggregations } = await post(path`/${index}/_search`, body, signal);
  /** @type {Surveyed[]} */
  const surveyed = chosen.map((field, place) => {
    const [distinct, values, earliest, latest] = FIGURES.map((it) => aggregations[`${it}_${place}`]?.value);
    return { ...field, distinct, values, earliest, latest };
  });
  return { documents: Number(hits.total.value), surveyed: surveyed.filter(({ distinct }) => distinct > 0) };
}
