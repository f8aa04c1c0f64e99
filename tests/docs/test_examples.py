"""Every page's examples run, and give the answers that it shows."""

import os
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import examples
from project import PAGES

COUNT = "```sh\ncurl localhost:9200/_count\n```\n"
MISSING = "```sh\ncurl localhost:9200/missing\n```\n"
WRONG_PAGES = {
    "an error": MISSING,
    "an error in a pipe": "```sh\nid=$(curl localhost:9200/missing | jq .id)\ntrue\n```",
    "a failed item": '```sh\ncurl localhost:9200/a/_bulk --data-binary \'{"update":{"_id":"1"}}\n{"doc":{}}\n\'\n```',
    "another number": COUNT + '```json\n{"count": 1}\n```',
    "another text": COUNT + '```text\n{"count":1,…\n```',
    "no error where one is shown": "```sh\necho error: none\n```\n```text\nerror: none\n```",
    "a request that is not sent": '```json\n{"size": 0}\n```',
    "a bad configuration": "```toml\nno-such-key = 1\n```",
    "a bad flag in what is set apart": "```sh\n# Needs etcd.\nshardfold serve --no-such-flag\n```",
    "a script that is gone": "```sh\nscripts/missing\n```",
}


class Examples(unittest.TestCase):
    def setUp(self) -> None:
        self.pool = self.enterContext(ThreadPoolExecutor(2 * (os.cpu_count() or 1)))

    def test_pages(self) -> None:
        pages = [page for page in PAGES if os.environ.get("PAGE", "") in page.name]
        self.assertTrue(pages)
        for page, outcome in [(page, self.pool.submit(check_page, page)) for page in pages]:
            with self.subTest(page.name):
                outcome.result()

    def test_a_wrong_page_fails(self) -> None:
        for fault, outcome in [(fault, self.pool.submit(examples.check, page)) for fault, page in WRONG_PAGES.items()]:
            with self.subTest(fault):
                self.assertIsInstance(outcome.exception(), examples.ExampleError)

    def test_an_error_may_be_shown(self) -> None:
        examples.check(MISSING + '```json\n{"error": {"reason": "no such index …"}, "status": 404}\n```')


def check_page(page: Path) -> None:
    given = examples.HERE / "given" / f"{page.stem}.sh"
    examples.check(page.read_text(), given.read_text() if given.exists() else "")
