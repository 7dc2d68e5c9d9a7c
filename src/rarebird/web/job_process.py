"""The process that `Jobs` starts. Orders and reports are pickles, on its standard streams."""

import logging
import os
import pickle
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from threading import Event, Thread
from typing import IO, Any

from rarebird.core.errors import RarebirdError
from rarebird.core.progress import watcher

CANCEL = "cancel"

_REPORT_SECONDS, _NICENESS = 0.1, 10


class _Cancelled(BaseException):
    pass


class _Warnings(logging.Handler):
    def __init__(self, tell: Callable[..., None]) -> None:
        super().__init__(logging.WARNING)
        self._tell = tell

    def emit(self, record: logging.LogRecord) -> None:
        self._tell("warning", record.getMessage())


def serve() -> None:
    """It ends when its input does, so it never outlives the server."""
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
                if (order := pickle.load(source)) == CANCEL:
                    cancelled.set()
                else:
                    cancelled.clear()
                    orders.put(order)
        os._exit(0)

    def tell(*message: object) -> None:
        send(sink, message)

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


def send(stream: IO[bytes], message: object) -> None:
    stream.write(pickle.dumps(message))
    stream.flush()
