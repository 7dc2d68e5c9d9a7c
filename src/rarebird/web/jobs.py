"""One long job at a time, in another process, so that the page stays quick."""

import pickle
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from threading import Thread

from rarebird.core.errors import RarebirdError
from rarebird.web import job_process

_MOST_WARNINGS = 4


@dataclass
class Status:
    verb: str | None = None
    """None while nothing runs."""
    title: str = ""
    share: float = 0
    is_cancelled: bool = False
    problem: str = ""
    """The last job's error."""
    warnings: tuple[str, ...] = ()
    """Since learning last began, so that the search which follows does not hide its advice."""


class Jobs:
    """The process starts with the first job, and keeps its features and weights for the next."""

    def __init__(self, worker: object, hear: Callable[..., None]) -> None:
        """A job is a method of `worker`. What it tells goes to `hear`, on another thread."""
        self._worker, self._hear = worker, hear
        self._process: subprocess.Popen[bytes] | None = None
        self.status = Status()

    def start(self, verb: str, *arguments: object) -> None:
        if self.status.verb:
            raise RarebirdError("A job is still running. Wait for it, or cancel it.")
        self.status = Status(verb, "Starting", warnings=self.status.warnings * (verb != "learn"))
        if not self._process:
            # Not `multiprocessing`, which would run the script of whoever called `review` again.
            script = f"from {job_process.__name__} import serve; serve()"
            command = [sys.executable, "-P", "-c", script]
            self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            Thread(target=self._listen, args=[self._process], daemon=True).start()
            self._send(self._worker)
        self._send((verb, *arguments))

    def cancel(self) -> None:
        if self.status.verb:
            self.status.is_cancelled = True
            self._send(job_process.CANCEL)

    def close(self) -> None:
        if process := self._process:
            process.kill()
            process.wait()

    def _send(self, message: object) -> None:
        if self._process and self._process.stdin:
            with suppress(OSError):  # `_listen` reports its death
                job_process.send(self._process.stdin, message)

    def _listen(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdout
        with suppress(EOFError, OSError, pickle.UnpicklingError), process:
            while True:
                match pickle.load(process.stdout):
                    case "progress", title, share:
                        self.status.title, self.status.share = title, share
                    case "problem", text:
                        self.status.problem = text
                    case "warning", text:
                        known = dict.fromkeys([*self.status.warnings, text])
                        self.status.warnings = tuple(known)[-_MOST_WARNINGS:]
                    case ("done",):
                        self.status = Status(
                            problem=self.status.problem, warnings=self.status.warnings
                        )
                    case message:
                        self._hear(*message)
        self._process = None
        if self.status.verb:
            self.status = Status(
                problem="The job died, perhaps out of memory. Your labels are saved."
            )
