"""Captions made from annotations, and the file that keeps them beside their chips."""

import json
import logging
import re
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from rarebird.core.errors import RarebirdError
from rarebird.core.reading import Reading
from rarebird.data.chips import ChipSet, read_chips
from rarebird.io.chips import all_chips, find_chips
from rarebird.io.sheet import forward_slashes
from rarebird.io.text import numbered_lines, parse_rows

log = logging.getLogger(__name__)

OPTICAL = "ORS, optical remote sensing, {class}"
CAPTIONS_FILE = "metadata.jsonl"  # as diffusers' own training scripts read it

_FIELD = re.compile(r"\{(\w+)\}")
# ShipRSImageNet's fields, in the order of the sentence. `truncted` is its own spelling.
_PHRASES: dict[str, str | dict[str, str]] = {
    "level_1": {"2": "a warship", "3": "a merchant ship", "4": "a dock"},
    "Ship_size": "of {} size",
    "Ship_location": "located at {}",
    "Ship_env": "in {} conditions",
    "truncted": {"1": "cut by the edge of the image"},
}


class Captioned(NamedTuple):
    chips: ChipSet
    captions: list[str]


def caption(template: str | None, class_name: str, fields: Mapping[str, str]) -> str:
    """The template, filled in. With none, the paper's caption and a phrase for each field."""
    values = {**fields, "class": class_name}
    for name in sorted(set(_FIELD.findall(template or "")) - values.keys()):
        raise RarebirdError(
            f"--caption asks for {{{name}}}, but a box of {class_name!r} has only: "
            f"{', '.join(sorted(values))}."
        )
    text = _FIELD.sub(lambda found: values[found[1]], template or OPTICAL)
    phrases = (
        form.format(fields[name]) if isinstance(form, str) else form.get(fields[name])
        for name, form in _PHRASES.items()
        if fields.get(name) and not template
    )
    return ", ".join([text, *filter(None, phrases)])


def write_captions(folder: Path, captions: Mapping[str, str]) -> None:
    lines = (
        json.dumps({"file_name": name, "text": text}) + "\n" for name, text in captions.items()
    )
    (folder / CAPTIONS_FILE).write_text("".join(lines))


def read_captioned(folder: Path) -> Captioned:
    """A chip with no caption gets the paper's, from its folder's name."""
    files, path = find_chips(folder), folder / CAPTIONS_FILE
    written = dict(parse_rows(path, numbered_lines(path), _parse)) if path.exists() else {}
    names = all_chips(files).keys()
    # A line with no chip is usual, once poor chips are deleted. With a chip to spare, it is a slip.
    if (bare := names - written) and written.keys() - names:
        log.warning("%s has no line for %s, which gets the default caption.", path, min(bare))
    captions = [
        written.get(name) or caption(None, PurePosixPath(name).parts[0], {}) for name in names
    ]
    return Captioned(read_chips(files, Reading()), captions)


def _parse(line: str) -> tuple[str, str]:
    match json.loads(line):
        case {"file_name": str(name), "text": str(text)}:
            return PurePosixPath(forward_slashes(name.strip())).as_posix(), text
    raise ValueError('expected {"file_name": "...", "text": "..."}')
