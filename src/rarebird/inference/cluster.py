"""The same tiles, searched by the workers of a Ray cluster.

Workers only read images. Their finds come back to the caller, who keeps the journal and merges.
"""

import logging
import os
import pickle
import re
import secrets
import socket
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from rarebird.core.detector import Detector
from rarebird.core.errors import RarebirdError
from rarebird.core.extras import require_extra
from rarebird.inference.tiles import Outcome, Tile, search_tiles

Setup = Callable[[], tuple[Detector, int]]
"""Makes a worker's detector, and says how many tiles it takes at once."""

_MOST_TILES_A_TASK = 16
_TASKS_A_WORKER = 4
_CONNECT_SECONDS = 10
_RETRIES = 10
_NAMES_AN_ERROR = re.compile(r"[\w.]+Error: ")
_QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_DATA_DISABLE_PROGRESS_BARS": "1",
    "RAY_BACKEND_LOG_LEVEL": "fatal",
}
# Even with its statistics off, a head that starts asks cloud providers' metadata services where it
# is. A proxy that is no address fails those requests before any socket opens.
_NO_REQUESTS = {"http_proxy": "none://none", "no_proxy": "", "NO_PROXY": ""}


def check_ray(images: object) -> None:
    if isinstance(images, np.ndarray):
        raise RarebirdError(
            "Ray's workers read files or links, not an array. Save it as a GeoTIFF."
        )
    require_extra("ray", "--ray")


def search_on_ray(
    address: str, setup: Setup, may_use_gpus: bool, tiles: Iterable[Tile]
) -> Iterator[Outcome]:
    portable = cache(lambda this: replace(this, raster=this.raster.anywhere()))
    todo = [tile._replace(part_of=portable(tile.part_of)) for tile in tiles]
    # Ray reports a lost worker on standard output, where the results go.
    with redirect_stdout(sys.stderr), _connected(address) as (ray, environment):
        resources = ray.cluster_resources()
        gpus = int(resources.get("GPU", 0)) * may_use_gpus
        workers = max(gpus or int(resources.get("CPU", 0)), 1)
        size = min(-(-len(todo) // (workers * _TASKS_A_WORKER)), _MOST_TILES_A_TASK)
        starts = range(0, len(todo), size)
        tasks = [{"start": n, "tiles": pickle.dumps(todo[n : n + size])} for n in starts]
        # If its node is lost, it starts again on another and counts from nothing.
        attempts = ray.remote(num_cpus=0, max_restarts=-1, max_task_retries=-1)(_Attempts).remote(
            _RETRIES
        )
        workers = min(workers, len(tasks))
        pool = ray.data.ActorPoolStrategy(min_size=1, max_size=workers, initial_size=workers)
        results = ray.data.from_items(tasks, override_num_blocks=len(tasks)).map(
            _Worker,
            fn_constructor_args=(ray.put(setup), attempts, environment),
            compute=pool,
            num_cpus=1,
            num_gpus=min(gpus, 1),
        )
        try:
            for batch in results.iter_batches(batch_size=None, prefetch_batches=0):
                for data in batch["outcomes"]:
                    yield from pickle.loads(data)
        except ray.exceptions.RayError as error:
            lines = str(error).strip().splitlines()  # tracebacks, and then advice of Ray's own
            cause = next(filter(_NAMES_AN_ERROR.match, reversed(lines)), lines[-1])
            raise RarebirdError(
                f"The Ray job failed: {cause} Every node needs this version of rarebird. "
                "Run the command again to resume."
            ) from error


class _Attempts:
    """Ray Data would start a worker for ever on a tile that kills it, and has no lasting limit."""

    def __init__(self, retries: int) -> None:
        self._retries, self._counts = retries, Counter[int]()

    def may_start(self, task: int) -> bool:
        self._counts[task] += 1
        return self._counts[task] <= 1 + self._retries


class _Worker:
    def __init__(self, setup: Any, attempts: Any, environment: Mapping[str, str | None]) -> None:
        import ray

        _set(environment)
        self._detector, self._batch = ray.get(setup)()
        self._attempts = attempts

    def __call__(self, task: dict[str, Any]) -> dict[str, bytes]:
        import ray

        if not ray.get(self._attempts.may_start.remote(int(task["start"]))):
            raise RuntimeError("Workers keep dying on the same tiles, perhaps for lack of memory.")
        outcomes = search_tiles(self._detector, self._batch, pickle.loads(task["tiles"]))
        return {"outcomes": pickle.dumps(list(map(_with_hint, outcomes)))}


def _with_hint(outcome: Outcome) -> Outcome:
    if not isinstance(outcome.finds, RarebirdError):
        return outcome
    hint = f"{outcome.finds} Or {socket.gethostname()} can't reach it, as every node must."
    return outcome._replace(finds=RarebirdError(hint))


@contextmanager
def _connected(address: str) -> Iterator[tuple[Any, dict[str, str | None]]]:
    """Ray, and the variables that workers must set back. A caller's own connection is kept."""
    is_local = address == "local"
    wanted = _QUIET | (_private() if is_local else {})
    before = {name: os.environ.get(name) for name in wanted}
    _set(wanted)
    try:
        import ray
        import ray.data

        if ray.is_initialized():
            _set(before)
            yield ray, {}
            return
        _reread_settings()
        options: dict[str, Any] = {"include_dashboard": False} if is_local else {}
        try:
            if address not in ("local", "auto"):  # Ray itself would keep trying for minutes
                host, _, port = address.rpartition(":")
                socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS).close()
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **options)
        except (OSError, ValueError, OverflowError, ray.exceptions.RayError) as error:
            raise RarebirdError(
                f"Can't reach Ray at {address}: {str(error).strip().splitlines()[0].rstrip('.')}. "
                "Give the HOST:PORT that `ray start --head` printed, or `local`."
            ) from error
        logging.getLogger("ray.data").setLevel(logging.ERROR)
        try:
            yield ray, {name: before[name] for name in _NO_REQUESTS if is_local}
        finally:
            ray.shutdown()
            _set(before)
            _reread_settings()
    finally:
        _set(before)


def _reread_settings() -> None:
    """Ray keeps the first token that it reads, and the other settings from when it is imported."""
    core, constants = map(import_module, ("ray._raylet", "ray._private.ray_constants"))
    core.Config.initialize("")
    core.AuthenticationTokenLoader.instance().reset_cache()
    constants.ENABLE_RAY_CLUSTER = constants.env_bool(  # type: ignore[attr-defined]
        constants.ENABLE_RAY_CLUSTERS_ENV_VAR, not constants.IS_WINDOWS_OR_OSX
    )


def _private() -> dict[str, str]:
    """The settings of a cluster on loopback, for this user alone."""
    token = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    return token | _NO_REQUESTS | {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


def _set(variables: Mapping[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
