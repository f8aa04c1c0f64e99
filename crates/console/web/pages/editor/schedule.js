// The dialog that turns a query into a job.

import { call, get, path } from "../../lib/api.js";
import { span } from "../../lib/dom.js";
import { href } from "../../lib/route.js";
import { field, input } from "../../ui/controls.js";
import { ask } from "../../ui/dialog.js";

/** @param {import("./sql.js").Statement} statement @param {{ job?: string, schedule?: string }} edited */
export async function schedule(statement, edited) {
  const name = input("Name", { value: edited.job ?? "", required: true, className: "grow" });
  const cron = input("Schedule", { value: edited.schedule ?? "0 * * * *", required: true, className: "grow code" });
  const help = "Minute, hour, day, month and weekday, with seconds first if you like. 15 0 * * * is 00:15 each night.";

  async function save() {
    /** @type {{ jobs: { name: string }[] }} */
    const { jobs } = await get("/_sql/jobs");
    if (name.value !== edited.job && jobs.some((job) => job.name === name.value)) {
      throw new Error(`There is already a job ${name.value}. Choose another name, or edit it from its page.`);
    }
    await call("PUT", path`/_sql/jobs/${name.value}`, { ...statement, schedule: cron.value });
  }

  const content = [field("Name", name), field("Schedule", cron), span("muted", help)];
  if (await ask("Schedule this query", content, "Save the job", save))
    location.hash = href("jobs", { name: name.value });
}
