"""Runs the examples of a Markdown page by the rules in README.md beside this file."""

import json
import math
import re
import shlex
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from project import BINARY, ENVIRONMENT, ROOT, tokens

HERE = Path(__file__).parent
ANYTHING = "…"
SET_APART = "# Needs "
ANSWERS = {"json", "text"}
NOT_RUN = {"text", "conf", "ini", "js", "python", "yaml"}
CHECKOUT_COMMAND = re.compile(r"^(?:\w+=\S+ )*(?:cargo|((?:scripts|benches|tests)/\S+))(?: .*)?$", re.MULTILINE)
# Ports are free in there, and every process ends with the shell.
ISOLATED = ["unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"]
TIMEOUT_SECONDS = 300


class ExampleError(Exception):
    pass


@dataclass
class Block:
    line: int
    language: str
    text: str
    answer: "Block | None" = None

    def error(self, reason: str) -> ExampleError:
        return ExampleError(f"line {self.line}: {reason}")

    def shows_error(self) -> bool:
        return "error" in json.loads(self.text) if self.language == "json" else "error:" in self.text


def check(markdown: str, given: str = "") -> None:
    """`given` is a script that makes what the page takes the reader to have."""
    scripts = [(block, script_of(block)) for block in blocks(markdown)]
    if runnable := [(block, script) for block, script in scripts if script.strip()]:
        run([(Block(0, "sh", given), given), *runnable])


def blocks(markdown: str) -> list[Block]:
    found: list[Block] = []
    follows_example = False
    for token in tokens(markdown):
        if token.type in {"fence", "code_block"} and token.map:
            block = Block(token.map[0] + 1, token.info, token.content)
            if follows_example and block.language in ANSWERS:
                found[-1].answer = block
            else:
                found.append(block)
        follows_example = token.info in {"sh", "sql"}
    return found


def script_of(block: Block) -> str:
    if block.text.startswith(SET_APART):
        check_syntax(block)
        return ""
    match block.language:
        case "sh":
            for script in filter(None, CHECKOUT_COMMAND.findall(block.text)):
                if not (ROOT / script).is_file():
                    raise block.error(f"{script} does not exist")
            return CHECKOUT_COMMAND.sub("", block.text)
        case "sql":
            return f"shardfold sql -- {shlex.quote(block.text)}"
        case "toml":
            save = f"printf %s {shlex.quote(block.text)} >"
            named = re.match(r"# ([\w-]+\.toml)\n", block.text)
            return save + (named[1] if named else "node.toml; shardfold serve --config node.toml")
        case language if language in NOT_RUN:
            return ""
    raise block.error(f"a block marked [{block.language}] can neither be run nor be compared here")


def check_syntax(block: Block) -> None:
    """Of the shell, and of our own command lines, whose flags are parsed before a final --help."""
    if block.language != "sh":
        return
    own = re.findall(r"^shardfold (.*)", block.text.replace("\\\n", ""), re.MULTILINE)
    commands = [[str(BINARY), *shlex.split(line, comments=True), "--help"] for line in own]
    for command in [["bash", "-n", "-c", block.text], *commands]:
        outcome = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True)
        if outcome.returncode != 0:
            raise block.error(outcome.stderr)


def run(scripts: list[tuple[Block, str]]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        scratch, home = Path(folder), Path(folder, "home")
        home.mkdir()
        (home / "docs").symlink_to(ROOT / "docs")
        steps = [f"source {shlex.quote(str(HERE / 'shell.sh'))}"]
        for block, script in scripts:
            must_fail = block.answer and block.answer.shows_error()
            (scratch / f"{block.line}.sh").write_text(f"if {{\n{script}\n}}; then false; fi" if must_fail else script)
            files = f'"$SCRATCH"/{block.line}'
            steps.append(f"source {files}.sh >{files}.out 2>&1; : >{files}.done")
        variables = ENVIRONMENT | {"BINARY": str(BINARY), "SCRATCH": folder, "HOME": str(home), "TMPDIR": folder}
        command = [*ISOLATED, "bash", "-c", "\n".join(steps)]
        shell = subprocess.run(
            command, cwd=home, env=variables, input=b"", capture_output=True, timeout=TIMEOUT_SECONDS
        )
        if not (scratch / "0.out").exists():
            raise RuntimeError(f"no node started: {shell.stdout!r} {shell.stderr!r}")
        for block, _ in scripts:
            output = (scratch / f"{block.line}.out").read_text()
            if not (scratch / f"{block.line}.done").exists():
                raise block.error(f"it did not end as the page says, and printed:\n{output}")
            if block.answer and not is_end_of(output, block.answer):
                raise block.answer.error(f"the answer differs; the example printed:\n{output}")


def is_end_of(output: str, answer: Block) -> bool:
    lines = output.splitlines()
    endings = ["\n".join(lines[start:]) for start in range(len(lines))]
    if answer.language == "text":
        return any(fits(" ".join(ending.split()), " ".join(answer.text.split())) for ending in endings)
    for ending in endings:
        try:
            actual = json.loads(ending)
        except json.JSONDecodeError:
            continue
        return fits(actual, json.loads(answer.text))
    return False


def fits(actual: object, shown: object) -> bool:
    match actual, shown:
        case dict(members), dict(wanted):
            return all(key in members and fits(members[key], value) for key, value in wanted.items())
        case list(items), list(wanted):
            return len(items) == len(wanted) and all(map(fits, items, wanted))
        case str(text), str(pattern):
            return re.fullmatch(".*".join(map(re.escape, pattern.split(ANYTHING))), text, re.DOTALL) is not None
        case float(number), float(wanted):
            return math.isclose(number, wanted)
    return shown == ANYTHING or (actual == shown and isinstance(actual, bool) == isinstance(shown, bool))
