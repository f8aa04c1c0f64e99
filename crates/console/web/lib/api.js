// Requests to the node that served the page. The browser adds the credentials that it asked for.

import { parse, stringify } from "./json.js";

/** A tab that reads more may stall, and an SQL answer has no limit of its own. */
const MAX_ANSWER_MIB = 32;

export class ServerError extends Error {
  /** @param {number} status @param {string} text */
  constructor(status, text) {
    const { error } = tryParse(text) ?? {};
    super([error?.reason ?? text.slice(0, 500), error?.caused_by?.reason].filter(Boolean).join(": "));
    this.status = status;
    /** @type {string | undefined} */
    this.type = error?.type;
  }
}

/** A template tag that escapes the names put in a path. @param {TemplateStringsArray} parts @param {...string} names */
export const path = (parts, ...names) => String.raw(parts, ...names.map(segment));

/** Browsers resolve dots even if they are escaped, so the request would reach something else. @param {string} name */
function segment(name) {
  if (name === "." || name === "..") throw new Error(`A browser cannot address the name [${name}].`);
  return encodeURIComponent(name);
}

/** With the origin in front, no target can name another host. @param {string} target */
export const urlOf = (target) => `${location.origin}/${target.replace(/^\//, "")}`;

/** @param {string} target @param {AbortSignal} [signal] */
export const get = (target, signal) => call("GET", target, undefined, signal);

/** @param {string} target @param {unknown} body @param {AbortSignal} [signal] */
export const post = (target, body, signal) => call("POST", target, body, signal);

/** @param {string} method @param {string} target @param {unknown} [body] @param {AbortSignal} [signal] */
export async function call(method, target, body, signal) {
  return parse(succeeded(await send(method, target, stringify(body), signal)));
}

/** @param {{ status: number, text: string }} answer */
export function succeeded({ status, text }) {
  if (status >= 400) throw new ServerError(status, text);
  return text;
}

/**
 * Gives the answer whatever its status.
 * @param {string} method @param {string} target @param {string} [body] @param {AbortSignal} [signal]
 */
export async function send(method, target, body, signal) {
  const headers = { "content-type": "application/json" };
  try {
    const response = await fetch(urlOf(target), { method, body, signal, headers });
    return { status: response.status, text: await readText(response) };
  } catch (error) {
    if (!(error instanceof TypeError)) throw error;
    throw new Error(`No complete answer came from ${location.host}. Is the node running?`, { cause: error });
  }
}

/** @param {Response} response */
async function readText(response) {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let text = "";
  while (reader) {
    const { done, value } = await reader.read();
    if (done) break;
    text += value;
    if (text.length > MAX_ANSWER_MIB << 20) {
      await reader.cancel();
      throw new Error(`The answer is over ${MAX_ANSWER_MIB} MiB, which is too much to show. Ask for fewer rows.`);
    }
  }
  return text;
}

/** A proxy's errors are not JSON. @param {string} text */
function tryParse(text) {
  try {
    return parse(text);
  } catch {
    return undefined;
  }
}
