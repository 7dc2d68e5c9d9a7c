"""What every recipe is told, besides its shots."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from rarebird.core.cache import LearningCache
from rarebird.training.team import Team

_SCRATCH = ".training"


@dataclass(frozen=True)
class Job:
    effort: str
    seed: int
    team: Team
    backbone: Path | None
    """A folder to take the recipe's backbone from, in place of the download."""
    scratch: Path
    """A folder that outlives a kill, and is deleted once the model is saved."""
    cache: LearningCache | None = None


@contextmanager
def scratch_for(output: Path | None, team: Team) -> Iterator[Path]:
    """A folder for checkpoints, which is kept if the work is stopped, so that it can resume."""
    if output is None:
        with TemporaryDirectory(prefix="rarebird-") as folder:
            yield Path(folder)
        return
    yield output / _SCRATCH
    team.accelerator.wait_for_everyone()
    shutil.rmtree(output / _SCRATCH, ignore_errors=True)
