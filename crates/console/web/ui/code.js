// The editor for SQL and JSON.

import { createEditor } from "/_console/vendor/prism-code-editor/index.js";
import {
  defaultKeymap,
  editHistory,
  editorCommands,
} from "/_console/vendor/prism-code-editor/extensions/commands/index.js";
import "/_console/vendor/prism-code-editor/languages/json.js";
import "/_console/vendor/prism-code-editor/languages/sql.js";
import "/_console/vendor/prism-code-editor/prism/languages/json.js";
import "/_console/vendor/prism-code-editor/prism/languages/sql.js";
import { h } from "../lib/dom.js";

/** Colouring more takes noticeable time. */
const MAX_COLORED = 100_000;

/**
 * Tab moves on to the next control, as everywhere else, so the keyboard is never caught in it.
 * @param {string} name @param {"sql" | "json"} language @param {string} value
 * @param {(value: string) => void} onUpdate @param {() => unknown} run
 */
export function codeEditor(name, language, value, onUpdate, run) {
  const keymap = Object.fromEntries(Object.entries(defaultKeymap).filter(([key]) => !key.endsWith("Tab")));
  keymap["Mod+Enter"] = () => {
    run();
    return true;
  };
  const options = { language, value, onUpdate, wordWrap: true, class: "editable" };
  const editor = createEditor(null, options, editorCommands(keymap), editHistory());
  editor.textarea.ariaLabel = name;
  return editor.container;
}

/** @param {string} name @param {"sql" | "json" | "text"} language @param {string} value */
export function codeView(name, language, value) {
  if (value.length > MAX_COLORED) return h("textarea", { ariaLabel: name, readOnly: true, rows: 28, value });
  const editor = createEditor(null, { language, value: value.trimEnd(), readOnly: true, lineNumbers: false });
  editor.textarea.ariaLabel = name;
  return editor.container;
}
