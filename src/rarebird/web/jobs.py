"""One long job at a time, in another process, so that the page stays quick."""

import logging
import os
import pickle
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from queue import SimpleQueue
from threading import Event, Thread
from typing import IO, Any

from rarebird.core.errors import RarebirdError
from rarebird.core.progress import watcher

_REPORT_SECONDS, _NICENESS = 0.1, 10
_CANCEL = "cancel"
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
            command = [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"]
            self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            Thread(target=self._listen, args=[self._process], daemon=True).start()
            self._send(self._worker)
        self._send((verb, *arguments))

    def cancel(self) -> None:
        if self.status.verb:
            self.status.is_cancelled = True
            self._send(_CANCEL)

    def close(self) -> None:
        if process := self._process:
            process.kill()
            process.wait()

    def _send(self, message: object) -> None:
        if self._process and self._process.stdin:
            with suppress(OSError):  # `_listen` reports its death
                _write(self._process.stdin, message)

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


class _Cancelled(BaseException):
    pass


class _Warnings(logging.Handler):
    def __init__(self, tell: Callable[..., None]) -> None:
        super().__init__(logging.WARNING)
        self._tell = tell

    def emit(self, record: logging.LogRecord) -> None:
        self._tell("warning", record.getMessage())


def serve() -> None:
    """The other process. It ends when its input does, so it never outlives the server."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if hasattr(os, "nice"):
        os.nice(_NICENESS)
    # Copies, so that a library that prints or reads can't get between the messages.
    source, sink = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    orders: SimpleQueue[Any] = SimpleQueue()
    cancelled, worker, last = Event(), pickle.load(source), ("", 0.0)

    def listen() -> None:
        with suppress(EOFError, OSError):
            while True:
                if (order := pickle.load(source)) == _CANCEL:
                    cancelled.set()
                else:
                    cancelled.clear()
                    orders.put(order)
        os._exit(0)

    def tell(*message: object) -> None:
        _write(sink, message)

    def watch(title: str, share: float) -> None:
        nonlocal last
        if cancelled.is_set():
            raise _Cancelled
        if title != last[0] or time.monotonic() > last[1] + _REPORT_SECONDS:
            last = title, time.monotonic()
            tell("progress", title, share)

    Thread(target=listen, daemon=True).start()
    logging.getLogger("rarebird").addHandler(_Warnings(tell))
    while True:
        verb, *arguments = orders.get()
        watcher.set(watch)
        try:
            getattr(worker, verb)(tell, *arguments)
        except _Cancelled:
            pass
        except (RarebirdError, OSError) as error:
            tell("problem", str(error))
        tell("done")


def _write(stream: IO[bytes], message: object) -> None:
    stream.write(pickle.dumps(message))
    stream.flush()
