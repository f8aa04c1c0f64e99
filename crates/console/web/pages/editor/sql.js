// Runs SQL, and tests, stores or schedules its rows as series.

import { post, send, succeeded } from "../../lib/api.js";
import { curl } from "../../lib/curl.js";
import { div, fragment, h } from "../../lib/dom.js";
import { listIndices } from "../../lib/indices.js";
import { href, remember } from "../../lib/route.js";
import { codeEditor } from "../../ui/code.js";
import { button, checkbox, input } from "../../ui/controls.js";
import { copy } from "../../ui/dialog.js";
import { empty } from "../../ui/feedback.js";
import { region } from "../../ui/region.js";
import { schedule } from "./schedule.js";
import { commandsCard, rowsCard } from "./sql-results.js";

/** @typedef {{ query: string, time_zone?: string, check_last_time: boolean, fail_on_no_data: boolean }} Statement */

/** Outlasts a visit to another page. @type {Statement} */
let draft = { query: "", check_last_time: false, fail_on_no_data: false };

/** @param {Statement} statement @param {{ job?: string, schedule?: string }} [job] The job that it is to replace. */
export const sqlHref = ({ query, time_zone, check_last_time, fail_on_no_data }, job) =>
  href("editor", {
    query,
    time_zone,
    check_last_time: check_last_time ? "1" : "",
    fail_on_no_data: fail_on_no_data ? "1" : "",
    ...job,
  });

/** @param {import("../../ui/shell.js").Visit} visit */
export async function sqlEditor({ params, signal, session }) {
  const query = params.get("query");
  if (query) {
    const [check_last_time, fail_on_no_data] = [params.has("check_last_time"), params.has("fail_on_no_data")];
    draft = { query, time_zone: params.get("time_zone") ?? undefined, check_last_time, fail_on_no_data };
  } else if (!draft.query) {
    const [index] = await listIndices(signal);
    draft.query = index ? `SELECT *\nFROM "${index}"\nLIMIT 100` : "SELECT 1 + 1 AS two";
  }
  const job = { job: params.get("job") ?? undefined, schedule: params.get("schedule") ?? undefined };
  const answer = region(signal);
  const advice =
    "Run shows the rows (Ctrl+Enter or ⌘+Enter). To keep them as series, select a datetime, an entity and numbers: " +
    "Test shows the samples, Store writes them, and Schedule repeats that.";
  answer.element.append(div("card", empty("No answer yet", advice)));

  const reading = () => ({ query: draft.query, time_zone: draft.time_zone });
  /** @param {import("../../ui/region.js").Loader} loader */
  const submit = (loader) => {
    remember(sqlHref(draft, job));
    answer.load(loader);
  };
  const run = () =>
    submit(async (signal) => {
      const [asked, started] = [reading(), performance.now()];
      const table = await post("/_sql", asked, signal);
      return rowsCard(table, performance.now() - started, () => download(asked, signal));
    });
  /** @param {boolean} test */
  const store = (test) => () =>
    // Leaving the page must not stop a write halfway.
    submit(async (signal) =>
      commandsCard(await post("/_sql/_store", { ...draft, test }, test ? signal : undefined), test),
    );
  const copyCurl = () => copy("command", curl("POST", "/_sql", JSON.stringify(reading()), session.user));

  const zone = input("Time zone", { value: draft.time_zone ?? "", placeholder: "Time zone: UTC", size: 14 });
  zone.oninput = () => (draft.time_zone = zone.value.trim() || undefined);
  const reads = div(
    "row",
    button("Run", run, { icon: "run", className: "primary" }),
    zone,
    button("Copy as curl", copyCurl, { icon: "copy" }),
  );
  const writes = div(
    "row",
    checkbox("Only newer samples", draft.check_last_time, (checked) => (draft.check_last_time = checked)),
    checkbox("Fail without rows", draft.fail_on_no_data, (checked) => (draft.fail_on_no_data = checked)),
    button("Test", store(true), { title: "Show the samples that Store would write" }),
    button("Store", store(false), { title: "Write the rows as series" }),
    button("Schedule", () => schedule(draft, job), { title: "Store the rows on a schedule" }),
  );
  const code = codeEditor("Query", "sql", draft.query, (value) => (draft.query = value), run);
  return fragment(div("card", code, div("heading", reads, writes)), answer.element);
}

/** The server writes the CSV, and makes it safe for a spreadsheet. @param {object} asked @param {AbortSignal} signal */
async function download(asked, signal) {
  const csv = succeeded(await send("POST", "/_sql?format=csv", JSON.stringify(asked), signal));
  const address = URL.createObjectURL(new Blob([csv], { type: "text/csv" }));
  h("a", { href: address, download: "query.csv" }).click();
  URL.revokeObjectURL(address);
}
