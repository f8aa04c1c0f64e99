// Real nodes, on free ports and temporary folders.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";

assert(process.argv[2], "usage: npm test -- PATH_TO_SHARDFOLD");
// npm runs scripts in the package's folder, and says where it was called.
const BINARY = resolve(process.env.INIT_CWD ?? "", process.argv[2]);

/** @typedef {Awaited<ReturnType<typeof startNode>>} TestNode */

/** @param {{ demo?: boolean, password?: string }} [options] */
export async function startNode({ demo = false, password } = {}) {
  const folder = mkdtempSync(join(tmpdir(), "shardfold-console-"));
  const flags = ["--data", join(folder, "data"), "--http", "127.0.0.1:0", "--grpc", "127.0.0.1:0"];
  const env = password ? { SHARDFOLD_ADMIN_PASSWORD: password } : {};
  const child = spawn(BINARY, [...(demo ? ["demo", "--logs", "10000"] : ["serve"]), ...flags], { env });
  const exited = once(child, "exit");
  process.on("exit", () => child.kill("SIGKILL"));

  const ready = demo ? /Open the console at http:\/\/(\S+)\/_console/ : /serving http=(\S+) /;
  /** @type {string} */
  const url = await new Promise((resolve, reject) => {
    let log = "";
    for (const stream of [child.stdout, child.stderr]) {
      stream.on("data", (chunk) => {
        const address = ready.exec((log += chunk))?.[1];
        if (address) resolve(`http://${address}`);
      });
    }
    exited.then(() => reject(new Error(`the node stopped:\n${log}`)), reject);
  });

  /** As admin. @param {string} method @param {string} path @param {unknown} [body] JSON, or text to send as it is. */
  async function call(method, path, body) {
    const headers = new Headers(password ? { authorization: `Basic ${btoa(`admin:${password}`)}` } : {});
    const answer = await fetch(url + path, {
      method,
      headers,
      body: typeof body === "string" ? body : JSON.stringify(body),
    });
    const json = await answer.json();
    assert(answer.ok && !json.errors, `${method} ${path} gave ${JSON.stringify(json)}`);
    return json;
  }

  return {
    url,
    call,
    /** @param {string} index @param {object[]} documents */
    bulk: (index, documents) =>
      call("POST", `/${index}/_bulk?refresh`, documents.map((it) => `{"index":{}}\n${JSON.stringify(it)}\n`).join("")),
    /** @param {string} index @param {string[]} lines */
    importCsv(index, lines) {
      const file = join(folder, `${index}.csv`);
      writeFileSync(file, `${lines.join("\n")}\n`);
      execFileSync(BINARY, ["import", file, "--index", index, "--url", url], { stdio: "pipe", env: {} });
    },
    async stop() {
      child.kill("SIGKILL");
      await exited;
      rmSync(folder, { recursive: true, force: true });
    },
  };
}
