import assert from "node:assert/strict";
import { readFileSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

test("the vendored libraries are as published", () => {
  for (const library of ["chart.js", "prism-code-editor"]) {
    const [vendored, published] = ["web/vendor", "node_modules"].map((it) =>
      join(import.meta.dirname, "..", it, library),
    );
    const names = readdirSync(vendored, { recursive: true, encoding: "utf8" });
    const code = names.filter((name) => !name.startsWith("LICENSE") && statSync(join(vendored, name)).isFile());
    assert(code.length > 0 && names.some((name) => name.startsWith("LICENSE")), library);
    for (const name of code) {
      assert(readFileSync(join(vendored, name)).equals(readFileSync(join(published, "dist", name))), name);
    }
  }
});
