// What the console tells the user: errors, notes, empty states and confirmations.

import { ServerError } from "../lib/api.js";
import { div, h, span } from "../lib/dom.js";

/** @import { Child } from "../lib/dom.js" */
/** @typedef {"good" | "warn" | "bad" | "plain"} Tone */

const TOAST_MILLIS = 3000;

/** @type {Record<number, string>} */
const HEADLINES = {
  400: "The server refused the request",
  401: "Your credentials no longer work; reload the page to sign in",
  403: "You lack a right that this needs",
  404: "Not found",
  429: "The server is short of memory or busy",
};

/** @param {unknown} error */
export function failure(error) {
  const isAnswer = error instanceof ServerError;
  const headline = isAnswer ? (HEADLINES[error.status] ?? "The request failed") : "That did not work";
  const alert = notice("bad", headline, error instanceof Error ? error.message : String(error));
  if (isAnswer) alert.append(span("muted", [error.status, error.type].filter(Boolean).join(" · ")));
  alert.role = "alert";
  return alert;
}

/** @param {Tone} tone @param {string} headline @param {...string} lines */
export const notice = (tone, headline, ...lines) =>
  div(`notice ${tone}`, h("strong", {}, headline), ...lines.map((line) => h("p", {}, line)));

/** @param {string} headline @param {string} advice @param {...Child} more */
export const empty = (headline, advice, ...more) => div("empty", h("h3", {}, headline), h("p", {}, advice), ...more);

/** @param {Tone} tone @param {string} label */
export const badge = (tone, label) => span(`badge ${tone}`, label);

/** @param {string} message */
export function toast(message) {
  document.querySelector(".toast")?.remove();
  const element = h("div", { className: "toast", role: "status" }, message);
  document.body.append(element);
  setTimeout(() => element.remove(), TOAST_MILLIS);
}
