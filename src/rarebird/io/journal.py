"""What a search has found so far, tile by tile, kept where it outlives a kill."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from rarebird.core.arrays import Floats, Indices
from rarebird.core.errors import RarebirdError

_SAVE_SECONDS = 0.5
_TABLE = """CREATE TABLE IF NOT EXISTS tiles (
    search TEXT, tile INTEGER, finds BLOB, PRIMARY KEY (search, tile))"""


class Journal:
    """A search's key is a digest of all that decides its result, so a changed job starts afresh."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database, self._saved = database, time.monotonic()
        self._unsaved: list[tuple[str, int, bytes]] = []

    def done(self, search: str) -> Indices:
        rows = self._database.execute("SELECT tile FROM tiles WHERE search = ?", [search])
        return np.array([tile for (tile,) in rows], dtype=np.intp)

    def add(self, search: str, tile: int, finds: Floats) -> None:
        self._unsaved.append((search, tile, finds.astype("<f8").tobytes()))
        if time.monotonic() - self._saved > _SAVE_SECONDS:
            self.save()

    def save(self) -> None:
        rows, self._unsaved = self._unsaved, []
        with self._database:
            self._database.executemany("INSERT OR REPLACE INTO tiles VALUES (?, ?, ?)", rows)
        self._saved = time.monotonic()

    def finds(self, search: str) -> Iterator[tuple[int, Floats]]:
        """Each tile's numbers, flat, in the order of the tiles."""
        query = "SELECT tile, finds FROM tiles WHERE search = ? ORDER BY tile"
        for tile, data in self._database.execute(query, [search]):
            yield tile, np.frombuffer(data, dtype="<f8")


@contextmanager
def open_journal(output: Path | None) -> Iterator[Journal]:
    """Beside the output. With none, it is a temporary file."""
    file = _file_for(output) if output else None
    try:
        if file:
            file.parent.mkdir(parents=True, exist_ok=True)
            if not _is_sound(file):
                file.unlink()
        with closing(sqlite3.connect(file or "")) as database:
            database.execute(_TABLE)
            journal = Journal(database)
            try:
                yield journal
            finally:
                journal.save()
                if output and not database.execute("SELECT 1 FROM tiles").fetchone():
                    database.close()
                    discard_journal(output)
    except sqlite3.Error as error:
        raise RarebirdError(
            f"Can't keep the search's progress in {file or 'a temporary file'}: {error}. "
            "Make room there, or choose another place with -o."
        ) from error


def discard_journal(output: Path) -> None:
    for ending in ("", "-journal"):
        Path(f"{_file_for(output)}{ending}").unlink(missing_ok=True)


def _file_for(output: Path) -> Path:
    target = output.resolve()
    return target.with_name(f".{target.name}.progress")


def _is_sound(file: Path) -> bool:
    with closing(sqlite3.connect(file)) as database:
        try:
            return database.execute("PRAGMA quick_check").fetchone() == ("ok",)
        except sqlite3.OperationalError:  # locked or full, which is not damage
            raise
        except sqlite3.DatabaseError:
            return False
