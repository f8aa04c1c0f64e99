// A part of a page that is loaded from the server, and shows that it is loading or why it failed.

import { div } from "../lib/dom.js";
import { failure } from "./feedback.js";

/** @typedef {(signal: AbortSignal) => Promise<Node>} Loader */

const REFRESH_MILLIS = 5000;

/** @param {AbortSignal} lifetime @param {Loader} [first] */
export function region(lifetime, first) {
  const element = div("region");
  let loader = first;
  /** @type {AbortController | undefined} */
  let running;
  /** That of the content, which may hold regions of its own. */
  let shown = new AbortController();

  /** Gives up a load that is still running. @param {Loader} next @param {{ quietly?: boolean }} [options] */
  async function load(next, { quietly = false } = {}) {
    running?.abort();
    const own = (running = new AbortController());
    const signal = AbortSignal.any([lifetime, own.signal]);
    loader = next;
    element.ariaBusy = String(!quietly);
    const content = await next(signal).catch((error) => failure(error));
    if (signal.aborted) return;
    shown.abort();
    [shown, running] = [own, undefined];
    element.ariaBusy = "false";
    element.replaceChildren(content);
  }

  /** Reloads now and then, unless that would disturb what the user is doing in it. @param {() => boolean} [isWanted] */
  function keepFresh(isWanted = () => true) {
    const timer = setInterval(() => {
      const selection = getSelection();
      const isSelected = selection?.type === "Range" && element.contains(selection.anchorNode);
      const isInUse = isSelected || element.querySelector(":focus-visible, canvas:hover, [data-adjusted]");
      if (loader && !running && !document.hidden && !isInUse && isWanted()) load(loader, { quietly: true });
    }, REFRESH_MILLIS);
    lifetime.addEventListener("abort", () => clearInterval(timer));
    return element;
  }

  if (first) load(first);
  return { element, load, keepFresh, reload: () => loader && load(loader) };
}
