"""Where an image is kept."""

import re
from dataclasses import dataclass
from os import PathLike
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

AnyPath = str | PathLike[str]

_URL = re.compile(r"(https?|s3)://", re.I)
_SECRETS = re.compile(r"(?<=://)[^/\s]*@|\?[^\s'\"]*")


@dataclass(frozen=True, repr=False)
class Url:
    text: str

    @property
    def name(self) -> str:
        return unquote(PurePosixPath(str(self)).name)

    def __repr__(self) -> str:
        return without_secrets(self.text)


@dataclass(frozen=True)
class BandFiles:
    """One image that is kept as a file for each band."""

    path: Path
    """What it would be called as one file. Nothing need be there."""
    bands: tuple[tuple[str, Path], ...]

    @property
    def name(self) -> str:
        return self.path.name

    def __str__(self) -> str:
        return str(self.path)


Address = Path | Url | BandFiles


def to_address(given: AnyPath) -> Path | Url:
    return Url(given) if isinstance(given, str) and _URL.match(given) else Path(given)


def optional_path(given: AnyPath | None) -> Path | None:
    return None if given is None else Path(given)


def as_path(address: Address) -> Path:
    """An absolute path to compare names and folders by. It may not exist."""
    if isinstance(address, Url):
        return Path(unquote(_URL.sub("/", str(address))))
    return (address.path if isinstance(address, BandFiles) else address).absolute()


def without_secrets(text: str) -> str:
    """A signed link's query and a password must not reach a message."""
    return _SECRETS.sub("", text)
