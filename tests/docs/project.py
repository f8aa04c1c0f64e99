"""What is under test: the checkout, its pages and a binary."""

import os
from collections.abc import Iterator
from pathlib import Path

from markdown_it import MarkdownIt
from markdown_it.token import Token

ROOT = Path(__file__).resolve().parents[2]
README = ROOT / "README.md"
PAGES = [README, *sorted((ROOT / "docs").glob("*.md"))]
BINARY = Path(os.environ.get("SHARDFOLD_TEST_BINARY", ROOT / "target/debug/shardfold")).resolve()
# Without the caller's proxies and SHARDFOLD_* settings.
ENVIRONMENT = {"PATH": os.environ["PATH"], "LANG": "C.UTF-8"}


def tokens(markdown: str) -> Iterator[Token]:
    for token in MarkdownIt().enable("table").parse(markdown):
        yield token
        yield from token.children or []
