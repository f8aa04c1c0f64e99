// Modal dialogs.

import { div, h } from "../lib/dom.js";
import { button } from "./controls.js";
import { failure, toast } from "./feedback.js";

/**
 * Stays open and shows the error if `act` fails. Gives whether it succeeded.
 * @param {string} title @param {import("../lib/dom.js").Child[]} content @param {string} verb
 * @param {() => unknown} [act] @returns {Promise<boolean>}
 */
export function ask(title, content, verb, act) {
  const problem = div("");
  const submit = h("button", { className: "primary" }, verb);
  const buttons = div(
    "row end",
    button("Cancel", () => dialog.close()),
    submit,
  );
  const form = h("form", { className: "stack" }, h("h2", {}, title), ...content, problem, buttons);
  const dialog = h("dialog", { ariaLabel: title }, form);
  form.onsubmit = async (event) => {
    event.preventDefault();
    submit.disabled = true;
    try {
      await act?.();
      dialog.close("done");
    } catch (error) {
      problem.replaceChildren(failure(error));
    }
    submit.disabled = false;
  };
  document.body.append(dialog);
  dialog.showModal();
  addEventListener("hashchange", () => dialog.close(), { once: true });
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "done");
    };
  });
}

/** Browsers offer no clipboard to a page from another machine without TLS. @param {string} what @param {string} value */
export async function copy(what, value) {
  try {
    await navigator.clipboard.writeText(value);
    toast(`Copied the ${what}`);
  } catch {
    const area = h("textarea", { value, readOnly: true, rows: 8, ariaLabel: what });
    ask(`Copy the ${what}`, [area], "Done");
    area.select();
  }
}
