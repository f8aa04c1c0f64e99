// A request as a command for a POSIX shell.

import { urlOf } from "./api.js";

/** @param {string} text */
const quote = (text) => `'${text.replaceAll("'", "'\\''")}'`;

/**
 * curl asks for the password of `user`, so the command holds no secret.
 * @param {string} method @param {string} target @param {string | undefined} body @param {string | null} user
 */
export function curl(method, target, body, user) {
  const words = ["curl", ...(method === "HEAD" ? ["-I"] : ["-X", method])];
  if (/[[\]{}]/.test(target)) words.push("--globoff");
  if (user) words.push("-u", quote(user));
  words.push(quote(urlOf(target).replaceAll(" ", "%20")));
  // Unlike -d, this reads no file if the body starts with @.
  if (body) words.push("-H", quote("content-type: application/json"), "--data-raw", quote(body));
  return words.join(" ");
}
