// Sends any request, and shows the answer as the server wrote it.

import { ServerError, send } from "../../lib/api.js";
import { curl } from "../../lib/curl.js";
import { div, fragment, h, span } from "../../lib/dom.js";
import * as format from "../../lib/format.js";
import { codeEditor, codeView } from "../../ui/code.js";
import { button, input, select } from "../../ui/controls.js";
import { ask, copy } from "../../ui/dialog.js";
import { badge, empty, failure } from "../../ui/feedback.js";
import { card } from "../../ui/layout.js";
import { region } from "../../ui/region.js";

const METHODS = ["GET", "POST", "PUT", "DELETE", "HEAD"];

/** Kept in memory only, since a body may hold a password. */
let draft = { method: "POST", path: "/_search", body: '{\n  "size": 3,\n  "query": { "match_all": {} }\n}' };

/** Browsers cannot send one with the other methods. */
const takesBody = () => draft.method !== "GET" && draft.method !== "HEAD";

/** @param {import("../../ui/shell.js").Visit} visit */
export async function requestEditor({ params, signal, session }) {
  const given = params.get("path");
  if (given) {
    const method = METHODS.find((method) => method === params.get("method")) ?? "GET";
    draft = { method, path: given, body: params.get("body") ?? "" };
  }
  const answer = region(signal);
  answer.element.append(div("card", empty("No answer yet", "Send the request with Ctrl+Enter or ⌘+Enter.")));
  // `_bulk` needs the line end.
  const body = () => (takesBody() && draft.body.trim() ? `${draft.body.trimEnd()}\n` : undefined);

  async function run() {
    const { method, path } = draft;
    if (method === "DELETE" && !(await ask("Send this DELETE?", [h("pre", {}, path)], "Delete"))) return;
    answer.load((signal) => exchange(method, path, body(), signal));
  }

  const code = codeEditor("Body", "json", draft.body, (value) => (draft.body = value), run);
  const note = span("muted", "A browser sends no body with this method. Searches also take POST.");
  /** @param {string} method */
  const setMethod = (method) => {
    draft.method = method;
    code.hidden = !takesBody();
    note.hidden = takesBody();
  };
  setMethod(draft.method);
  const target = input("Path", { value: draft.path, className: "grow code", required: true });
  target.oninput = () => (draft.path = target.value.trim());
  const line = h(
    "form",
    { className: "row" },
    select("Method", METHODS, draft.method, setMethod),
    target,
    h("button", { className: "primary" }, "Send"),
    button("Copy as curl", () => copy("command", curl(draft.method, draft.path, body(), session.user)), {
      icon: "copy",
    }),
  );
  line.onsubmit = (event) => {
    event.preventDefault();
    run();
  };
  return fragment(div("card", line, code, note), answer.element);
}

/** @param {string} method @param {string} path @param {string | undefined} body @param {AbortSignal} signal */
async function exchange(method, path, body, signal) {
  const started = performance.now();
  // The server indents, so every number keeps its digits.
  const { status, text } = await send(method, `${path}${path.includes("?") ? "&" : "?"}pretty`, body, signal);
  const took = span("muted", format.duration(Math.round(performance.now() - started)));
  return card(
    "Answer",
    [took, badge(status < 400 ? "good" : "bad", String(status))],
    status >= 400 && failure(new ServerError(status, text)),
    text && codeView("Answer", /^[[{]/.test(text) ? "json" : "text", text),
  );
}
