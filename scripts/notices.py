"""Prints the licences of the others' code in a binary for the platform that is named: crates, and vendored files."""

import json
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
# At any depth, since some crates bundle a C library with a licence of its own.
NOTICE_NAME = re.compile(r"(licen[cs]e|unlicense|copying|copyright|notice)(?!.*\.(rs|py|c|h|sh)$)", re.IGNORECASE)
PREFACE = """\
shardfold is built from Rust's standard library (MIT OR Apache-2.0) and the works below. Each is listed with its licence
and its source, and then come their notices. A text that several works share is given once. A crate that is published
without a notice is under the standard text of its licence.
"""


def main(platform: str) -> None:
    sys.stdout.buffer.write("\n".join(lines(platform)).encode())


def lines(platform: str) -> Iterator[str]:
    yield PREFACE
    files = {str(file.relative_to(ROOT)): file for file in sorted(ROOT.glob("crates/*/web/vendor/**/*"))}
    for crate in linked_crates(platform):
        folder = Path(crate["manifest_path"]).parent
        files |= {str(file.relative_to(folder.parent)): file for file in sorted(folder.rglob("*"))}
        details = [crate["license"], crate["repository"], ", ".join(crate["authors"])]
        yield f"{crate['name']} {crate['version']}: {'; '.join(filter(None, details))}"

    holders: dict[str, list[str]] = {}
    for name, file in files.items():
        if NOTICE_NAME.match(file.name) and file.is_file():
            holders.setdefault(file.read_text("utf-8", "replace").strip("\n"), []).append(name)
    for text, names in holders.items():
        yield from ["", "=" * 120, *names, "=" * 120, text, ""]


def linked_crates(platform: str) -> list[dict[str, Any]]:
    """`cargo metadata` alone would add those of tests, build scripts and unused features."""
    tree = output("cargo", "tree", "--locked", "--target", platform, "--edges", "normal", "--prefix", "none")
    linked = {tuple(line.split()[:2]) for line in tree.splitlines()}
    metadata = json.loads(output("cargo", "metadata", "--locked", "--format-version=1", "--filter-platform", platform))
    return [
        crate for crate in metadata["packages"] if crate["source"] and (crate["name"], f"v{crate['version']}") in linked
    ]


def output(*command: str) -> str:
    return subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout


if __name__ == "__main__":
    main(*sys.argv[1:])
