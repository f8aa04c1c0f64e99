// A chart of one column of a table. Chart.js paints labels and tooltips on a canvas, so they are never markup.

import { div, h, span } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { dimensionsOf, pivot } from "../lib/series.js";
import { timeTicks } from "../lib/steps.js";

/** @import { ChartConfiguration, Scale } from "chart.js" */
/** @import { Column, Pivot, Table } from "../lib/series.js" */
/** @typedef {Pivot & { axis: Column, value: Column, isLine: boolean }} Plot */

/** Each stands out on a light and on a dark ground. */
const COLORS = "#5b6cf0 #14b8a6 #f59e0b #ec5a8d #38bdf8 #a36af0 #84b818 #ef6a45 #8792a8 #b98b5e".split(" ");
const MAX_CATEGORIES = 50;
const MAX_TIMES = 5000;
const MAX_LABEL = 36;
const PIXELS_PER_TICK = 80;
/** A solid line would claim values for times that have none. */
const DASHED_GAPS = {
  borderDash: (/** @type {{ p0: { skip?: boolean }, p1: { skip?: boolean } }} */ { p0, p1 }) =>
    p0.skip || p1.skip ? [2, 4] : undefined,
};

/** Holds a Chart.js instance for as long as it is on the page. */
class ChartCanvas extends HTMLElement {
  /** @type {Plot | undefined} */
  plot;
  /** @type {import("chart.js").Chart | undefined} */
  chart;
  canvas = h("canvas", { role: "img" });
  /** The places of the series that were turned off. @type {Set<number>} */
  off = new Set();

  draw = () => {
    this.chart?.destroy();
    if (this.plot) this.chart = new Chart(this.canvas, configuration(this.plot, this.off, getComputedStyle(this)));
  };

  connectedCallback() {
    this.append(this.canvas);
    addEventListener("themechange", this.draw);
    this.draw();
  }

  disconnectedCallback() {
    removeEventListener("themechange", this.draw);
    this.chart?.destroy();
    this.chart = undefined;
  }
}
customElements.define("chart-canvas", ChartCanvas);

/** Nothing if the table has no axis. @param {Table} table @param {number} column @param {string} [style] `bars` or `lines` */
export function chart(table, column, style) {
  const { axis, keys } = dimensionsOf(table);
  if (axis === undefined) return undefined;
  const { places, series, leftOut } = pivot(table, axis, keys, column, COLORS.length);
  const [along, value] = [table.columns[axis], table.columns[column]];
  const most = along.kind === "key" ? MAX_CATEGORIES : MAX_TIMES;
  const isLine = style ? style === "lines" : along.kind === "time" && !value.adds && places.length > 1;

  const canvas = new ChartCanvas();
  canvas.plot = { places: places.slice(0, most), series, axis: along, value, isLine };
  canvas.canvas.ariaLabel = `${value.name} by ${along.name}`;
  if (along.kind === "key" && !isLine) {
    const thickness = 22 + 8 * (value.adds ? 1 : series.length);
    canvas.style.height = `${Math.min(places.length, most) * thickness + 40}px`;
  }
  const notes = [
    leftOut > 0 && `${format.number(leftOut)} smaller series are only in the table.`,
    places.length > most && `The first ${format.number(most)} of ${format.number(places.length)} are drawn.`,
  ];
  return h(
    "figure",
    {},
    h("figcaption", {}, canvas.canvas.ariaLabel),
    canvas,
    div("legend", ...(keys.length ? legend(series, canvas) : []), ...notes.map((note) => note && span("muted", note))),
  );
}

/** @param {Pivot["series"]} series @param {ChartCanvas} canvas */
function legend(series, canvas) {
  return series.map(({ name }, place) => {
    const swatch = h("span", { className: "swatch", style: { background: COLORS[place] } });
    const entry = h("button", { type: "button", ariaPressed: "true", title: name }, swatch, shorten(name));
    entry.onclick = () => {
      const wasOff = canvas.off.delete(place);
      if (!wasOff) canvas.off.add(place);
      entry.ariaPressed = String(wasOff);
      entry.toggleAttribute("data-adjusted", !wasOff);
      canvas.draw();
    };
    return entry;
  });
}

/** @param {string} label */
const shorten = (label) => (label.length > MAX_LABEL ? `${label.slice(0, MAX_LABEL - 1)}…` : label || '""');

/** @param {Plot} plot @param {Set<number>} off @param {CSSStyleDeclaration} css @returns {ChartConfiguration} */
function configuration({ places, series, axis, value, isLine }, off, css) {
  const isSideways = axis.kind === "key" && !isLine;
  const stacked = !isLine && Boolean(value.adds);
  const isWhole = series.every(({ values }) => values.every((it) => Number.isInteger(it ?? 0)));
  Chart.defaults.color = css.color;
  Chart.defaults.borderColor = css.borderColor;
  Chart.defaults.font.family = css.fontFamily;

  const datasets = series.map(({ name, values }, place) => ({
    label: shorten(name),
    data: values.slice(0, places.length),
    hidden: off.has(place),
    backgroundColor: COLORS[place],
    borderColor: COLORS[place],
    ...(isLine
      ? {
          borderWidth: 1.75,
          pointRadius: values.filter((it) => it !== null).length < 40 ? 2.5 : 0,
          spanGaps: true,
          segment: values.includes(null) ? DASHED_GAPS : undefined,
          clip: 8,
        }
      : { maxBarThickness: 64, categoryPercentage: stacked ? 0.92 : 0.8, borderRadius: series.length > 1 ? 0 : 2 }),
  }));
  const along = { ...axisScale(axis, places, isLine), stacked, grid: { display: false } };
  const across = {
    stacked,
    beginAtZero: !isLine,
    border: { display: false },
    ticks: {
      maxTicksLimit: 7,
      precision: isWhole ? 0 : undefined,
      callback: (/** @type {string | number} */ tick) => format.compact(Number(tick)),
    },
  };
  /** @param {string | number} place */
  const title = (place) => (axis.kind === "time" ? `${format.time(Number(place))} UTC` : shorten(String(place)));
  return {
    type: isLine ? "line" : "bar",
    data: { labels: places, datasets },
    options: {
      animation: false,
      maintainAspectRatio: false,
      indexAxis: isSideways ? "y" : "x",
      interaction: { mode: "index", intersect: false, axis: isSideways ? "y" : "x" },
      scales: isSideways ? { x: across, y: along } : { x: along, y: across },
      plugins: {
        legend: { display: false },
        tooltip: {
          padding: 10,
          boxPadding: 4,
          filter: ({ raw }) => raw !== null,
          callbacks: {
            title: ([item]) => item && title(places[item.dataIndex]),
            label: ({ dataset, raw }) => `${dataset.label}: ${format.number(Number(raw))}`,
          },
        },
      },
    },
  };
}

/** @param {Column} axis @param {Pivot["places"]} places @param {boolean} isLine @returns {object} */
function axisScale({ kind }, places, isLine) {
  if (kind === "key") {
    const callback = (/** @type {number} */ place) => shorten(String(places[place]));
    return { type: "category", ticks: { autoSkip: isLine, callback } };
  }
  const numbers = places.map(Number);
  const gap = Math.min(...numbers.slice(1).map((at, place) => at - numbers[place]));
  const margin = Number.isFinite(gap) ? (isLine ? 0 : gap / 2) : 1;
  const [min, max] = [numbers[0] - margin, numbers[numbers.length - 1] + margin];
  const scale = { type: "linear", offset: false, min, max };
  if (kind === "bin") return { ...scale, ticks: { includeBounds: false, maxRotation: 0, callback: String } };

  /** @type {Map<number, string>} */
  let labels = new Map();
  /** @param {Scale} built */
  const afterBuildTicks = (built) => {
    const most = Math.max(2, Math.min(built.chart.width / PIXELS_PER_TICK, numbers.length));
    labels = numbers.length > 1 ? timeTicks(min, max, most) : new Map([[numbers[0], format.time(numbers[0])]]);
    built.ticks = [...labels.keys()].map((value) => ({ value }));
  };
  const callback = (/** @type {number} */ at) => labels.get(at);
  return { ...scale, afterBuildTicks, ticks: { maxRotation: 0, callback } };
}
