"""The archive of scripts/package, and what is in it."""

import os
import shlex
import socket
import subprocess
import tempfile
import tomllib
import unittest
from pathlib import Path

import links
from project import BINARY, ENVIRONMENT, PAGES, ROOT


class Archive(unittest.TestCase):
    top: Path

    @classmethod
    def setUpClass(cls) -> None:
        folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory(prefix="with a space")))
        # Compressing a debug build would take longer than all these tests.
        stand_in = folder / "stand-in"
        stand_in.write_text(f'#!/bin/sh\nexec {shlex.quote(str(BINARY))} "$@"\n')
        stand_in.chmod(0o755)
        variables = os.environ | {"SHARDFOLD_BIN": stand_in.name}
        subprocess.run([ROOT / "scripts/package", "out"], cwd=folder, env=variables, check=True, stdout=subprocess.PIPE)
        [archive] = (folder / "out").glob("shardfold-*.tar.gz")
        output("sha256sum", "--check", f"{archive.name}.sha256", cwd=archive.parent)
        output("tar", "-xf", archive, cwd=folder)
        cls.top = folder / archive.name.removesuffix(".tar.gz")

    def test_every_link_of_the_pages_resolves_inside_it(self) -> None:
        self.assertEqual([link for page in PAGES for link in links.broken(self.top / page.relative_to(ROOT))], [])

    def test_the_readme_links_to_every_page(self) -> None:
        linked = {file.name for file, _ in links.targets(self.top / "README.md")}
        self.assertEqual({page.name for page in PAGES} - linked, {"README.md"})

    def test_the_notices_cover_what_is_linked_and_vendored(self) -> None:
        notices = (self.top / "THIRD-PARTY-NOTICES").read_text()
        vendored = [f"/{folder.name}/LICENSE" for folder in ROOT.glob("crates/console/web/vendor/*/")]
        self.assertTrue(vendored)
        for expected in ["\ntantivy ", "\ndatafusion ", "Microsoft Corporation, Daan Leijen", *vendored]:
            self.assertTrue(expected in notices, expected)
        self.assertFalse("\ncriterion " in notices)

    def test_bash_completes_commands_flags_and_values(self) -> None:
        script = """
            source completions/shardfold.bash
            COMP_WORDS=(shardfold "$@") COMP_CWORD=$#
            _shardfold shardfold "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
            echo "${COMPREPLY[@]}"
        """
        for typed, offered in [("imp", "import"), ("serve --mem", "--memory"), ("completions z", "zsh")]:
            self.assertEqual(output("bash", "-c", script, "bash", *typed.split(), cwd=self.top).strip(), offered)
        for other_shell in ["_shardfold", "shardfold.fish"]:
            self.assertIn("admin-password-file", (self.top / "completions" / other_shell).read_text())

    def test_systemd_accepts_the_unit_and_finds_it_confined(self) -> None:
        unit = Path(self.enterContext(tempfile.TemporaryDirectory()), "shardfold.service")
        unit.write_text(self.unit().replace("/usr/local/bin/shardfold", str(BINARY)))
        self.assertEqual(output("systemd-analyze", "verify", "--recursive-errors=no", unit, cwd=self.top), "")
        output("systemd-analyze", "security", "--offline=true", "--threshold=20", unit, cwd=self.top)

    def test_the_units_command_reports_when_it_serves_and_stops_cleanly(self) -> None:
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        [command] = [line.removeprefix("ExecStart=") for line in self.unit().splitlines() if "ExecStart=" in line]
        moved = {"/usr/local/bin": self.top, "/etc/shardfold": self.top / "systemd"}
        words = [
            str(moved[str(Path(word).parent)] / Path(word).name) if "/" in word else word for word in command.split()
        ]
        settings = tomllib.loads((self.top / "systemd/shardfold.toml").read_text())
        self.assertIn(f"StateDirectory={Path(settings['data']).relative_to('/var/lib')}\n", self.unit())

        systemd = self.enterContext(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
        systemd.bind(str(folder / "notify"))
        systemd.settimeout(60)
        words += ["--data", str(folder / "data"), "--http", "127.0.0.1:0", "--grpc", "127.0.0.1:0"]
        variables = ENVIRONMENT | {"NOTIFY_SOCKET": systemd.getsockname()}
        node = self.enterContext(subprocess.Popen(words, cwd=folder, env=variables, stderr=subprocess.PIPE))
        self.addCleanup(node.kill)
        self.assertEqual(systemd.recv(100), b"READY=1\n")
        node.terminate()
        self.assertEqual(node.wait(), 0)

    def unit(self) -> str:
        return (self.top / "systemd/shardfold.service").read_text()


def output(*command: str | Path, cwd: Path) -> str:
    outcome = subprocess.run(command, cwd=cwd, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert outcome.returncode == 0, outcome.stdout
    return outcome.stdout
