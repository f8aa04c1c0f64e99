// Scheduled SQL, and the message of each run.

import { get, path, post } from "../lib/api.js";
import { fragment } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { href } from "../lib/route.js";
import { catalogPage, deleteButton, stateBadge } from "../ui/catalog.js";
import { codeView } from "../ui/code.js";
import { button, linkButton } from "../ui/controls.js";
import { empty, notice } from "../ui/feedback.js";
import { card } from "../ui/layout.js";
import { region } from "../ui/region.js";
import { table } from "../ui/table.js";
import { sqlHref } from "./editor/sql.js";

/** @import { Page, Visit } from "../ui/shell.js" */
/**
 * @typedef {import("./editor/sql.js").Statement & { name: string, schedule: string, author: string | null,
 *   last_run: number | null, next_run: number | null, last_error: string | null }} Job
 */

const LATEST_MESSAGES = 100;

/** @type {Page} */
export const jobs = {
  name: "jobs",
  title: "Jobs",
  render: (visit) =>
    catalogPage(visit, {
      page: "jobs",
      title: "Jobs",
      purpose: "A job stores the rows of an SQL query as series, on a schedule. Write the query, and choose Schedule.",
      createHref: href("editor"),
      list: async (signal) => /** @type {Job[]} */ ((await get("/_sql/jobs", signal)).jobs),
      nameOf: (job) => job.name,
      columns: [
        { name: "State", kind: "text", of: (it) => (it.last_error ? "failing" : "active"), show: stateBadge },
        { name: "Schedule", kind: "text", of: (it) => [it.schedule, it.time_zone].filter(Boolean).join(" in ") },
        { name: "Last run", kind: "time", of: (it) => it.last_run },
        { name: "Next run", kind: "time", of: (it) => it.next_run },
        { name: "Author", kind: "text", of: (it) => it.author },
      ],
      detail: (job) => detail(job, visit),
    }),
};

/** @param {Job} job @param {Visit} visit */
function detail(job, { signal }) {
  const { name, schedule } = job;
  const target = path`/_sql/jobs/${name}`;
  const latest = region(signal, (signal) => messages(name, signal));
  const outcome = region(signal);
  const run = () =>
    outcome.load(async () => {
      const { stored } = await post(`${target}/_run`, {}).finally(latest.reload);
      return notice("good", `The run stored ${format.count(stored, "sample")}`);
    });
  const actions = [
    button("Run now", run, { icon: "run" }),
    linkButton("Edit", sqlHref(job, { job: name, schedule })),
    deleteButton(name, target, "The samples that it has stored stay.", "jobs"),
  ];
  const error = job.last_error && notice("bad", "The last run failed, and is being repeated", job.last_error);
  return fragment(
    card(name, actions, error, outcome.element, codeView("Query", "sql", job.query)),
    card("Messages", [], latest.keepFresh()),
  );
}

/** @param {string} job @param {AbortSignal} signal */
async function messages(job, signal) {
  const sort = { "@timestamp": { order: "desc", unmapped_type: "date" } };
  const body = { size: LATEST_MESSAGES, query: { term: { job } }, sort };
  /** @type {{ hits: { hits: { _source: Record<string, any> }[] } }} */
  const { hits } = await post("/job-messages/_search?ignore_unavailable", body, signal);
  if (!hits.hits.length) return empty("No messages yet", "Every run leaves one here.");
  const rows = hits.hits.map(({ _source: it }) => [
    Date.parse(it.now),
    it.status,
    it.rows,
    it.stored,
    it.duration_millis,
    it.error,
  ]);
  return table({
    columns: [
      { name: "Run", kind: "time" },
      { name: "Status", kind: "text", show: stateBadge },
      { name: "Rows", kind: "number" },
      { name: "Stored", kind: "number" },
      { name: "Took", kind: "number", show: format.duration },
      { name: "Error", kind: "text" },
    ],
    rows,
  });
}
