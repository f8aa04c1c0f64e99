// What surrounds every page: navigation, who is signed in, and the choice of light or dark.

import { div, h, span } from "../lib/dom.js";
import { href } from "../lib/route.js";
import { iconButton } from "./controls.js";
import { icon } from "./icons.js";

/**
 * @typedef {{ user: string | null, version: string, sql: boolean }} Session
 * @typedef {{ params: URLSearchParams, signal: AbortSignal, session: Session }} Visit Its signal ends with the page.
 * @typedef {{ name: import("./icons.js").Icon, title: string, render: (visit: Visit) => Promise<Node> }} Page
 */

const THEME = "shardfold-theme";

/** @param {Page[]} pages @param {Session} session */
export function shell(pages, { user, version }) {
  const links = pages.map((page) => h("a", { href: href(page.name) }, icon(page.name), page.title));
  const main = h("main", { tabIndex: -1 });
  const logo = h("img", { src: "/_console/icon.svg", alt: "", width: 26, height: 26 });
  const who = div("who", user && h("strong", { title: "Signed in" }, user), span("muted", `Version ${version}`));
  document.body.append(
    h(
      "header",
      { className: "sidebar" },
      h("a", { className: "brand", href: href("explore") }, logo, "shardfold"),
      h("nav", { ariaLabel: "Pages" }, ...links),
      div("account", who, themeSwitch()),
    ),
    main,
  );
  return {
    /** @param {Page} page @param {Node} content */
    show(page, content) {
      document.title = `${page.title} · shardfold`;
      links.forEach((link, place) => (link.ariaCurrent = pages[place] === page ? "page" : null));
      main.replaceChildren(content);
      // The next Tab then goes into the page, past the navigation.
      main.focus({ preventScroll: true });
    },
  };
}

/** Follows the system until it is used. */
function themeSwitch() {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const apply = () => {
    document.documentElement.dataset.theme = localStorage.getItem(THEME) ?? (system.matches ? "dark" : "light");
    dispatchEvent(new Event("themechange"));
  };
  system.addEventListener("change", apply);
  apply();
  return iconButton("theme", "Switch between light and dark", () => {
    localStorage.setItem(THEME, document.documentElement.dataset.theme === "dark" ? "light" : "dark");
    apply();
  });
}
