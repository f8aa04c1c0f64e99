// Buttons and inputs.

import { div, h, span } from "../lib/dom.js";
import { icon } from "./icons.js";

/** @import { Child } from "../lib/dom.js" */
/** @import { Icon } from "./icons.js" */
/** @typedef {string | [value: string, label: string]} Choice */

/** @param {string} label @param {() => unknown} onclick @param {{ icon?: Icon, className?: string, title?: string }} [looks] */
export const button = (label, onclick, { icon: name, ...looks } = {}) =>
  h("button", { type: "button", onclick, ...looks }, name && icon(name), label);

/** @param {Icon} name @param {string} label @param {() => unknown} onclick */
export const iconButton = (name, label, onclick) =>
  h("button", { type: "button", className: "quiet", title: label, ariaLabel: label, onclick }, icon(name));

/** @param {string} label @param {string} href */
export const linkButton = (label, href) => h("a", { className: "button", href }, label);

/**
 * A value that is not among the choices, as from a shared address, is added to them.
 * @param {string} name @param {Choice[]} choices @param {string} value @param {(value: string) => unknown} onChange
 */
export function select(name, choices, value, onChange) {
  const pairs = choices.map((choice) => (typeof choice === "string" ? [choice, choice] : choice));
  if (!pairs.some(([choice]) => choice === value)) pairs.unshift([value, value]);
  const options = pairs.map(([choice, label]) => new Option(label, choice, false, choice === value));
  /** @type {HTMLSelectElement} */
  const element = h("select", { ariaLabel: name, onchange: () => onChange(element.value) }, ...options);
  return element;
}

/**
 * Reports its value on Enter, and when it is left.
 * @param {string} name @param {Partial<Omit<HTMLInputElement, "style">>} properties
 * @param {(value: string) => unknown} [onChange]
 */
export function input(name, properties, onChange) {
  const element = h("input", { ariaLabel: name, spellcheck: false, autocomplete: "off", ...properties });
  element.onchange = () => onChange?.(element.value);
  return element;
}

/** @param {string} label @param {boolean} checked @param {(checked: boolean) => unknown} onChange */
export function checkbox(label, checked, onChange) {
  const box = h("input", { type: "checkbox", checked });
  box.onchange = () => onChange(box.checked);
  return h("label", { className: "check" }, box, label);
}

/** @param {string} name @param {[string, string][]} choices @param {string} value @param {(value: string) => unknown} onChange */
export function segmented(name, choices, value, onChange) {
  /** @param {string} chosen */
  const mark = (chosen) => buttons.forEach((it, place) => (it.ariaPressed = String(choices[place][0] === chosen)));
  const buttons = choices.map(([choice, label]) =>
    button(label, () => {
      mark(choice);
      onChange(choice);
    }),
  );
  mark(value);
  return h("div", { className: "segmented", role: "group", ariaLabel: name }, ...buttons);
}

/** Controls under a caption, which they repeat in their own labels. @param {string} caption @param {...Child} controls */
export const field = (caption, ...controls) => div("field", span("caption", caption), div("row", ...controls));
