// The controls of Explore.

import { div, h } from "../../lib/dom.js";
import { isNumber } from "../../lib/indices.js";
import { href } from "../../lib/route.js";
import { TIME_STEPS } from "../../lib/steps.js";
import { checkbox, field, iconButton, input, select } from "../../ui/controls.js";
import { ask } from "../../ui/dialog.js";
import { rangePicker } from "../../ui/range.js";
import { FUNCTIONS } from "./metrics.js";
import { COUNT, groupBy } from "./view.js";

/** @import { Field } from "../../lib/indices.js" */
/** @import { Choice } from "../../ui/controls.js" */
/** @import { Group, Metric, View } from "./view.js" */

const MAX_GROUPS = 3;
const MAX_METRICS = 4;
/** No index can have this name. */
const OTHER = "_other";

/** @param {string[]} indices @param {string} index */
export function indexPicker(indices, index) {
  /** @type {Choice[]} */
  const choices = [...indices.toSorted(), [OTHER, "An alias or a pattern …"]];
  const open = (/** @type {string} */ chosen) => (location.hash = href("explore", { index: chosen }));
  const picker = select("Index", choices, index, async (chosen) => {
    if (chosen !== OTHER) return open(chosen);
    picker.value = index;
    const name = input("Alias or pattern", { placeholder: "logs-*", required: true });
    if (await ask("Explore an alias or a pattern", [name], "Explore")) open(name.value.trim());
  });
  return field("Index", picker);
}

/**
 * Changes `view` in place, and then calls `onChange`.
 * @param {View} view @param {Field[]} fields @param {Node} picker @param {() => void} onChange
 * @param {Parameters<typeof rangePicker>[2]} period
 */
export function form(view, fields, picker, onChange, period) {
  /** @param {keyof Omit<View, "groups" | "metrics">} name */
  const set = (name) => (/** @type {string} */ value) => {
    view[name] = value;
    onChange();
  };
  const dates = fields.filter(({ kind }) => kind === "date").map(({ name }) => name);
  const filter = input(
    "Filter",
    { value: view.filter, placeholder: 'field:value AND (n:>=10 OR "a phrase")' },
    set("filter"),
  );
  const shardSize = input(
    "Shard size",
    { type: "number", min: "1", value: view.shardSize, placeholder: "exact" },
    set("shardSize"),
  );
  shardSize.title = "Ask each shard for only this many top values. The answer then has an error bound.";
  const live = checkbox("Live", Boolean(view.live), (checked) => set("live")(checked ? "1" : ""));

  const groups = list("group", view.groups, onChange, {
    least: 0,
    most: fields.length ? MAX_GROUPS : 0,
    create() {
      const unused = fields.filter(({ name }) => view.groups.every((group) => group.field !== name));
      return groupBy(unused.find(({ kind }) => kind === "label") ?? unused[0] ?? fields[0]);
    },
    controls: (group, name, replace) => groupControls(group, name, fields, replace),
  });
  const metrics = list("metric", view.metrics, onChange, {
    least: 1,
    most: MAX_METRICS,
    create: () => withFunction(COUNT, fields.some(isNumber) ? "avg" : "distinct", fields),
    controls: (metric, name, replace) => metricControls(metric, name, fields, replace),
  });
  return h(
    "section",
    { className: "card", ariaLabel: "Question" },
    div(
      "fields",
      picker,
      dates.length > 1 && field("Time field", select("Time field", dates, view.time, set("time"))),
      dates.length > 0 && field("Time range", rangePicker(view.range, set("range"), period), live),
      div("grow", field("Filter", filter)),
    ),
    div("fields", field("Group by", groups), field("Metrics", metrics), field("Shard size", shardSize)),
  );
}

/**
 * A row of items that can be added, changed and removed. The focus stays on the control that was used.
 * @template Item @param {string} noun @param {Item[]} items @param {() => void} onChange
 * @param {{ least: number, most: number, create: () => Item,
 *   controls: (item: Item, name: string, replace: (item: Item) => void) => Node[] }} kind
 */
function list(noun, items, onChange, { least, most, create, controls }) {
  const element = div("row");
  const focusable = () => [...element.querySelectorAll(/** @type {"select"} */ ("select, button"))];

  /** @param {number} place @param {number} removed @param {...Item} added */
  function splice(place, removed, ...added) {
    const focused = focusable().findIndex((control) => control === document.activeElement);
    items.splice(place, removed, ...added);
    draw();
    if (focused >= 0) (focusable()[focused] ?? focusable().at(-1))?.focus();
    onChange();
  }

  function draw() {
    const chips = items.map((item, place) => {
      const name = `${noun} ${place + 1}`;
      const remove = items.length > least && iconButton("remove", `Remove ${name}`, () => splice(place, 1));
      return div("chip", ...controls(item, name, (changed) => splice(place, 1, changed)), remove);
    });
    element.replaceChildren(...chips);
    if (items.length < most)
      element.append(iconButton("add", `Add a ${noun}`, () => splice(items.length, 0, create())));
  }

  draw();
  return element;
}

/** @param {Group} group @param {string} name @param {Field[]} fields @param {(group: Group) => void} replace */
function groupControls(group, name, fields, replace) {
  /** @type {Choice[]} */
  const tops = [5, 10, 20, 50, 100, 1000].map((size) => [`top:${size}`, `top ${size}`]);
  /** @type {Choice[]} */
  const widths = ["auto", "0.1", "1", "10", "100", "1000"].map((width) => [`bins:${width}`, `bins: ${width}`]);
  /** @type {Choice[]} */
  const steps = ["auto", ...TIME_STEPS.map(({ name }) => name)].map((step) => [`time:${step}`, step]);
  const { kind } = fields.find(({ name }) => name === group.field) ?? { kind: "label" };
  const sizes = kind === "date" ? steps : kind === "label" ? tops : [...widths, ...tops];
  const names = fields.map(({ name }) => name);
  return [
    select(`Field of ${name}`, names, group.field, (chosen) => replace(groupBy(fields[names.indexOf(chosen)]))),
    select(`Buckets of ${name}`, sizes, `${group.how}:${group.size}`, (chosen) => {
      const [how, size] = chosen.split(":");
      replace({ ...group, how, size });
    }),
  ];
}

/** @param {string} fn @param {Field[]} fields */
const fieldsFor = (fn, fields) =>
  fields.filter((field) => fn !== "count" && (fn === "distinct" || isNumber(field))).map(({ name }) => name);

/** Keeps the field if the function takes it. @param {Metric} metric @param {string} fn @param {Field[]} fields */
function withFunction({ field }, fn, fields) {
  const names = fieldsFor(fn, fields);
  return names.length ? { fn, field: names.includes(field) ? field : names[0] } : COUNT;
}

/** @param {Metric} metric @param {string} name @param {Field[]} fields @param {(metric: Metric) => void} replace */
function metricControls(metric, name, fields, replace) {
  const usable = [...FUNCTIONS].filter(([fn]) => fn === "count" || fieldsFor(fn, fields).length);
  /** @type {Choice[]} */
  const functions = usable.map(([fn, { label }]) => [fn, label]);
  const fn = select(`Function of ${name}`, functions, metric.fn, (fn) => replace(withFunction(metric, fn, fields)));
  if (metric.fn === "count") return [fn];
  return [
    fn,
    select(`Field of ${name}`, fieldsFor(metric.fn, fields), metric.field, (field) => replace({ ...metric, field })),
  ];
}
