// Explore: groups and metrics of an index, as a chart and a table.

import { post } from "../../lib/api.js";
import { curl } from "../../lib/curl.js";
import { div, fragment, h } from "../../lib/dom.js";
import { listFields, listIndices } from "../../lib/indices.js";
import { remember, requestHref } from "../../lib/route.js";
import { button } from "../../ui/controls.js";
import { copy } from "../../ui/dialog.js";
import { empty, failure } from "../../ui/feedback.js";
import { heading } from "../../ui/layout.js";
import { region } from "../../ui/region.js";
import { form, indexPicker } from "./form.js";
import { planSearch } from "./request.js";
import { results } from "./results.js";
import { suggest } from "./suggest.js";
import { readView, viewHref } from "./view.js";

/** @import { Page, Visit } from "../../ui/shell.js" */

/** @type {Page} */
export const explore = {
  name: "explore",
  title: "Explore",
  async render(visit) {
    const indices = await listIndices(visit.signal);
    const index = visit.params.get("index") ?? indices.at(0);
    if (!index) {
      const command = h("pre", {}, "shardfold import sales.csv --index sales");
      const advice = "Load a CSV, JSON or Parquet file, or send documents to _bulk, and then reload this page.";
      return fragment(heading("Explore"), div("card", empty("No indices yet", advice, command)));
    }
    const picker = indexPicker(indices, index);
    const failed = (/** @type {unknown} */ error) => fragment(heading("Explore"), div("card", picker), failure(error));
    return exploreIndex(index, picker, visit).catch(failed);
  },
};

/** @param {string} index @param {Node} picker @param {Visit} visit */
async function exploreIndex(index, picker, { params, signal, session }) {
  const fields = await listFields(index, signal);
  const view = readView(params, index);
  if (!view.metrics.length) {
    const { time, groups, metrics } = await suggest(index, fields, signal);
    Object.assign(view, { time: view.time || time, groups: view.groups.length ? view.groups : groups, metrics });
  }
  view.time ||= fields.find(({ kind }) => kind === "date")?.name ?? "";
  signal.throwIfAborted();
  remember(viewHref(view), { replace: true });

  /** @type {import("./request.js").Search | undefined} */
  let search;
  const copyCurl = () =>
    search && copy("command", curl("POST", search.target, JSON.stringify(search.body, null, 2), session.user));
  const edit = () => search && (location.hash = requestHref("POST", search.target, search.body));
  const requestButtons = [
    button("Copy as curl", copyCurl, { icon: "copy" }),
    button("Open in the editor", edit, { icon: "editor" }),
  ];
  /** @param {typeof search} planned */
  const setSearch = (planned) => {
    search = planned;
    requestButtons.forEach((it) => (it.disabled = !planned));
  };
  const actions = {
    widen: () => (location.hash = viewHref({ ...view, range: "all" })),
    restyle: (/** @type {string} */ style) => remember(viewHref(Object.assign(view, { style }))),
  };
  const answer = region(signal, async (signal) => {
    const planned = await planSearch(view, fields, signal);
    setSearch(planned);
    const found = await post(planned.target, { ...planned.body, profile: true }, signal);
    return results(view, planned.levels, found, actions);
  });
  const onChange = () => {
    remember(viewHref(view));
    // The buttons must not offer the request of an earlier view.
    setSearch(undefined);
    answer.reload();
  };
  return fragment(
    heading(
      "Explore",
      ...requestButtons,
      button("Copy link", () => copy("link", location.origin + location.pathname + location.hash), { icon: "link" }),
    ),
    form(view, fields, picker, onChange, () => search?.period),
    answer.keepFresh(() => Boolean(view.live)),
  );
}
