"""Follows the links of a Markdown page to other files and to their headings."""

import re
from functools import cache
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote, urlsplit

from project import tokens


def targets(page: Path) -> list[tuple[Path, str]]:
    """The file and the anchor of each link and image that names no site."""
    urls = [token.attrGet("href") or token.attrGet("src") for token in tokens(page.read_text())]
    local = [parts for parts in (urlsplit(str(url)) for url in urls if url) if not parts.scheme]
    return [((page.parent / unquote(url.path)).resolve() if url.path else page, url.fragment) for url in local]


def broken(page: Path) -> list[str]:
    def resolves(file: Path, anchor: str) -> bool:
        return file.exists() and (not anchor or anchor in anchors(file))

    return [f"{page.name}: {file}#{anchor}" for file, anchor in targets(page) if not resolves(file, anchor)]


@cache
def anchors(page: Path) -> set[str]:
    """As GitHub makes them."""
    titles = [title.content for start, title in pairwise(tokens(page.read_text())) if start.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}
