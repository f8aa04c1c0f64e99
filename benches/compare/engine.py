"""What the comparison needs of an engine."""

from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path

from questions import Question, Row, Search
from suites import Files, Suite


class EngineError(Exception):
    """An engine refused a request, or gave only part of an answer."""


class Engine(ABC):
    """Holds one suite's data in a folder of its own."""

    def __init__(self, name: str, folder: Path) -> None:
        self.name, self.folder = name, folder

    @abstractmethod
    def start(self) -> None:
        """Returns once it can be loaded or asked."""

    @abstractmethod
    def stop(self) -> None:
        """Does nothing unless it runs."""

    @abstractmethod
    def version(self) -> str: ...

    @abstractmethod
    def load(self, suite: Suite, files: Files) -> None:
        """Returns once every row is durable and can be found."""

    @abstractmethod
    def settle(self) -> None:
        """What follows a load and is not timed, such as a peer's merge to one segment."""

    @abstractmethod
    def count(self) -> int: ...

    @abstractmethod
    def answer(self, question: Question | Search, run: int) -> list[Row]: ...

    def disk_bytes(self) -> int:
        total = 0
        for path in self.folder.rglob("*"):
            with suppress(FileNotFoundError):
                total += path.stat().st_size if path.is_file() else 0
        return total
