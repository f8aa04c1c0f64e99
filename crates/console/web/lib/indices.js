// The indices that the user may see, and their fields.

import { get, path } from "./api.js";

/** @typedef {{ name: string, kind: "date" | "whole" | "fraction" | "label" }} Field */

/** Those that shardfold writes itself. */
const DERIVED = /^(rule-firings.*|job-messages|series-.*)$/;

/** @type {[RegExp, Field["kind"]][]} */
const KINDS = [
  [/^date/, "date"],
  [/^(byte|short|integer|long|unsigned_long)$/, "whole"],
  [/float$|^double$/, "fraction"],
  [/keyword$|^(boolean|ip)$/, "label"],
];

/** The likeliest to be wanted comes first: the user's newest that has documents. @param {AbortSignal} signal */
export async function listIndices(signal) {
  /** @type {{ index: string, dc: string | null }[]} */
  const rows = await get("/_cat/indices?format=json&h=index,dc&s=creation.date:desc", signal);
  const rank = (/** @type {typeof rows[0]} */ row) => (Number(row.dc) ? 0 : 2) + Number(DERIVED.test(row.index));
  return rows.sort((a, b) => rank(a) - rank(b)).map((row) => row.index);
}

/** Those that can be grouped or measured. @param {string} index @param {AbortSignal} signal @returns {Promise<Field[]>} */
export async function listFields(index, signal) {
  /** @type {{ fields: Record<string, Record<string, { type: string, aggregatable: boolean }>> }} */
  const { fields } = await get(path`/${index}/_field_caps?fields=*`, signal);
  const nested = Object.keys(fields).filter((name) => "nested" in fields[name]);
  return Object.entries(fields).flatMap(([name, types]) => {
    const [{ type, aggregatable }] = Object.values(types);
    const kind = KINDS.find(([pattern]) => pattern.test(type))?.[1];
    const isHidden = name === "_seq_no" || nested.some((parent) => name.startsWith(`${parent}.`));
    return kind && aggregatable && !isHidden ? [{ name, kind }] : [];
  });
}

/** @param {Field} field */
export const isNumber = ({ kind }) => kind === "whole" || kind === "fraction";
