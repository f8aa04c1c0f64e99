// Shows the page that the address names.

import { get } from "./lib/api.js";
import { currentRoute } from "./lib/route.js";
import { cluster } from "./pages/cluster.js";
import { editor } from "./pages/editor/index.js";
import { explore } from "./pages/explore/index.js";
import { jobs } from "./pages/jobs.js";
import { persisted } from "./pages/persisted.js";
import { rules } from "./pages/rules.js";
import { failure } from "./ui/feedback.js";
import { region } from "./ui/region.js";
import { shell } from "./ui/shell.js";

/** @import { Page, Session } from "./ui/shell.js" */

/** @param {Session} session */
function start(session) {
  /** @type {Page[]} */
  const pages = [explore, editor, persisted, rules, ...(session.sql ? [jobs] : []), cluster];
  const frame = shell(pages, session);
  let visit = new AbortController();
  const show = () => {
    visit.abort();
    visit = new AbortController();
    const { signal } = visit;
    const { name, params } = currentRoute();
    const page = pages.find((page) => page.name === name) ?? explore;
    const content = region(signal, () => page.render({ params, signal, session }));
    frame.show(page, content.element);
  };
  addEventListener("hashchange", show);
  show();
}

get("/_console/session").then(start, (error) => document.body.append(failure(error)));
