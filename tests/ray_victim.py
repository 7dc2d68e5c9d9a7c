"""Detectors for Ray's workers."""

import os
import signal
import time
from dataclasses import dataclass
from pathlib import Path

import psutil
from helpers import BrightBlobs


@dataclass
class Doomed(BrightBlobs):
    """On the head it is killed once; elsewhere, with its node."""

    notes: str = ""

    def predict(self, *arguments):
        import ray

        notes, deadline = Path(self.notes), time.monotonic() + 60
        (notes / f"node-{ray.get_runtime_context().get_node_id()}").touch()
        while len(list(notes.glob("node-*"))) < 2 and time.monotonic() < deadline:
            time.sleep(0.1)  # so that the first to start does not do everything
        is_doomed = "doomed" in ray.get_runtime_context().get_node_labels()
        if self.tiles_seen == 3 and not (note := notes / f"killed-{is_doomed}").exists():
            note.touch()
            for process in [_raylet()] * is_doomed + [os.getpid()]:
                os.kill(process, signal.SIGKILL)
        return super().predict(*arguments)


class Fatal(BrightBlobs):
    def predict(self, *arguments):
        os.kill(os.getpid(), signal.SIGKILL)


class OnLoopback(BrightBlobs):
    def predict(self, *arguments):
        import ray

        assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"]
        return super().predict(*arguments)


def _raylet():
    return next(each.pid for each in psutil.Process().parents() if each.name() == "raylet")
