// The blocks that pages are made of.

import { div, h } from "../lib/dom.js";

/** @import { Child } from "../lib/dom.js" */

/** @param {string} title @param {...Child} actions */
export const heading = (title, ...actions) => div("heading", h("h1", {}, title), div("row", ...actions));

/** @param {string} title @param {Child[]} actions @param {...Child} content */
export const card = (title, actions, ...content) =>
  h(
    "section",
    { className: "card", ariaLabel: title },
    div("heading", h("h2", {}, title), div("row", ...actions)),
    ...content,
  );

/** @param {Record<string, Child>} values By their captions. */
export const facts = (values) =>
  h(
    "dl",
    { className: "facts" },
    ...Object.entries(values).map(([name, value]) => value && div("", h("dt", {}, name), h("dd", {}, value))),
  );

/** @param {number} share From 0 to 1. @param {string} label */
export const meter = (share, label) =>
  div("meter", div("track", h("span", { style: { width: `${Math.min(share, 1) * 100}%` } })), label);
