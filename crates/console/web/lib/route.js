// A view lives in the address, as `#/page?name=value`, so that it can be shared.

import { stringify } from "./json.js";

/** @typedef {Record<string, string | string[] | undefined>} Values */

export function currentRoute() {
  const [, name = "", query = ""] = /^#\/([^?]*)\??(.*)$/s.exec(location.hash) ?? [];
  return { name, params: new URLSearchParams(query) };
}

/** Leaves out what is empty. @param {string} page @param {Values} [values] */
export function href(page, values = {}) {
  const params = new URLSearchParams();
  for (const [name, value] of Object.entries(values)) {
    for (const item of [value].flat()) if (item) params.append(name, item);
  }
  return `#/${page}${params.size ? `?${params}`.replaceAll("%3A", ":") : ""}`;
}

/** Records a view that is already shown. @param {string} address @param {{ replace?: boolean }} [options] */
export function remember(address, { replace = false } = {}) {
  if (address !== location.hash) history[replace ? "replaceState" : "pushState"](null, "", address);
}

/** Opens the editor on a request, without sending it. @param {string} method @param {string} path @param {unknown} [body] */
export const requestHref = (method, path, body) =>
  href("editor", { mode: "json", method, path, body: stringify(body, 2) });
