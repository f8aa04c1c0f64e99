// JSON in which whole numbers beyond 2^53 keep their digits, as BigInts.

/** @param {string} text @returns {any} */
export function parse(text) {
  /** @type {(key: string, value: unknown, context?: { source?: string }) => unknown} */
  const revive = (_, value, { source = "" } = {}) =>
    typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(source) ? BigInt(source) : value;
  return JSON.parse(text, revive);
}

/** @param {unknown} value @param {number} [indent] */
export const stringify = (value, indent) =>
  JSON.stringify(value, (_, inner) => (typeof inner === "bigint" ? JSON.rawJSON(String(inner)) : inner), indent);
