// Round steps along time and numbers, for buckets and for the ticks of an axis.

export const DAY = 86_400_000;
const UNITS = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: DAY, w: 7 * DAY, month: 30 * DAY, y: 365 * DAY };

/** @typedef {{ name: string, millis: number, months?: number, isCalendar?: boolean }} Step */

/** Of a duration such as `15m`; NaN for anything else. @param {string} duration */
export function millisOf(duration) {
  const [, amount, unit] = /^(\d+)([a-z]+)$/.exec(duration) ?? [];
  return Number(amount) * UNITS[/** @type {keyof UNITS} */ (unit)];
}

/** Shortest first. @type {Step[]} */
export const TIME_STEPS = [
  ..."1s 5s 15s 30s 1m 5m 15m 30m 1h 3h 6h 12h".split(" ").map((name) => ({ name, millis: millisOf(name) })),
  { name: "day", millis: DAY, isCalendar: true },
  { name: "week", millis: 7 * DAY, isCalendar: true },
  { name: "month", millis: 31 * DAY, months: 1, isCalendar: true },
  { name: "quarter", millis: 92 * DAY, months: 3, isCalendar: true },
  { name: "year", millis: 366 * DAY, months: 12, isCalendar: true },
];

/** The shortest step of at least `millis`. @param {number} millis @returns {Step} */
export function timeStep(millis) {
  const step = TIME_STEPS.find((step) => step.millis >= millis);
  if (step) return step;
  const years = roundStep(millis / UNITS.y);
  const days = Math.round(years * 365.25);
  return { name: `${days}d`, millis: days * DAY, months: years * 12 };
}

/** The least of 1, 2 or 5 times a power of ten that is at least `width`. @param {number} width */
export function roundStep(width) {
  const exponent = Math.floor(Math.log10(width));
  return [1, 2, 5, 10].map((digit) => Number(`${digit}e${exponent}`)).find((step) => step >= width) ?? 1;
}

/** At most about `most` round times, with their labels. @param {number} from @param {number} to @param {number} most */
export function timeTicks(from, to, most) {
  const least = (to - from) / most;
  const isDays = least > DAY && least <= 4 * DAY;
  const { millis, months = 0 } = isDays ? { millis: Math.ceil(least / DAY) * DAY } : timeStep(least);
  const times = [];
  if (months) {
    const start = new Date(from);
    const first = Math.ceil((start.getUTCFullYear() * 12 + start.getUTCMonth()) / months) * months;
    const startOf = (/** @type {number} */ month) => new Date(0).setUTCFullYear(0, month);
    for (let month = first; startOf(month) <= to; month += months) times.push(startOf(month));
  } else {
    // The epoch was a Thursday, and weeks start on Monday.
    const shift = millis === UNITS.w ? 4 * DAY : 0;
    for (let at = Math.ceil((from - shift) / millis) * millis + shift; at <= to; at += millis) times.push(at);
  }
  /** @type {(at: number) => Intl.DateTimeFormatOptions} */
  const parts = (at) => {
    if (months) return months < 12 ? { month: "short", year: "numeric" } : { year: "numeric" };
    if (at % DAY === 0) return { month: "short", day: "numeric" };
    return { timeStyle: millis < UNITS.m ? "medium" : "short", hourCycle: "h23" };
  };
  const label = (/** @type {number} */ at) => new Date(at).toLocaleString("en", { ...parts(at), timeZone: "UTC" });
  return new Map(times.filter((at) => at >= from).map((at) => [at, label(at)]));
}
