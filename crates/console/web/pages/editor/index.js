// The editor: SQL, or any request with a JSON body. Opening an address never sends what it holds.

import { fragment } from "../../lib/dom.js";
import { href } from "../../lib/route.js";
import { segmented } from "../../ui/controls.js";
import { heading } from "../../ui/layout.js";
import { requestEditor } from "./request.js";
import { sqlEditor } from "./sql.js";

/** @type {import("../../ui/shell.js").Page} */
export const editor = {
  name: "editor",
  title: "Editor",
  async render(visit) {
    const mode = visit.session.sql && visit.params.get("mode") !== "json" ? "sql" : "json";
    const modes = segmented(
      "Language",
      [
        ["sql", "SQL"],
        ["json", "JSON"],
      ],
      mode,
      (chosen) => {
        location.hash = href("editor", { mode: chosen });
      },
    );
    const content = await (mode === "sql" ? sqlEditor(visit) : requestEditor(visit));
    return fragment(heading("Editor", visit.session.sql && modes), content);
  },
};
