// Values as people read them. Times are in UTC, so that a shared view is the same for everyone.

const DECIMALS = new Intl.NumberFormat("en", { maximumFractionDigits: 2 });
const SMALL = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 5 });

/** @param {number | bigint} value */
export const number = (value) => (value > -1 && value < 1 ? SMALL : DECIMALS).format(value);

/** @param {number} value */
export const compact = (value) => COMPACT.format(value);

/** @param {number} amount @param {string} noun */
export const count = (amount, noun) => `${number(amount)} ${noun}${amount === 1 ? "" : "s"}`;

/** Any JSON value, with every digit. @param {unknown} value @returns {string} */
export function text(value) {
  if (Array.isArray(value)) return `[${value.map(text).join(", ")}]`;
  if (typeof value !== "object" || value === null) return String(value);
  return Object.entries(value)
    .map(([name, inner]) => `${name}: ${text(inner)}`)
    .join(", ");
}

/** @param {number} millis */
export function time(millis) {
  return (
    new Date(millis)
      .toJSON()
      ?.replace("T", " ")
      .replace(/(\.000)?Z$/, "") ?? String(millis)
  );
}

/** @param {number} value @param {[string, number][]} units Each with how many of it make the next. */
function scaled(value, units) {
  for (const [unit, factor] of units) {
    if (Math.abs(value) < factor) return `${SMALL.format(value)} ${unit}`;
    value /= factor;
  }
  return String(value);
}

/** @param {number} millis */
export const duration = (millis) =>
  scaled(millis, [
    ["ms", 1000],
    ["s", 60],
    ["min", 60],
    ["h", 24],
    ["d", Infinity],
  ]);

/** @param {number} size */
export const bytes = (size) =>
  scaled(size, [
    ["B", 1024],
    ["KiB", 1024],
    ["MiB", 1024],
    ["GiB", 1024],
    ["TiB", Infinity],
  ]);
