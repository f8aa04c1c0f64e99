// A time range as it stands in the address: `all`, a duration back from now such as `24h`, or `FROM..TO`.

import { millisOf } from "./steps.js";

/** @typedef {{ start: string, end: string, from: number, to: number }} Bounds For a request, and in milliseconds. */

/** @param {number} from @param {number} to */
export const between = (from, to) => [from, to].map((at) => new Date(at).toJSON().replace(".000", "")).join("..");

/** Nothing for all time. @param {string} range @returns {Bounds | undefined} */
export function boundsOf(range) {
  if (range === "all") return undefined;
  const length = millisOf(range);
  if (length) return { start: `now-${range}`, end: "now", from: Date.now() - length, to: Date.now() };
  const [start, end] = range.split("..");
  const [from, to] = [Date.parse(start), Date.parse(end)];
  if (!(from < to)) throw new Error(`The time range [${range}] needs a start, and an end after it.`);
  return { start, end, from, to };
}
