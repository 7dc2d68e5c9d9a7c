"""A model on disk: `model.json`, and one safetensors file that it names."""

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self, get_args

from numpy.typing import NDArray
from pydantic import BaseModel, Field, PositiveInt, ValidationError, model_validator
from safetensors import numpy as safetensors

from rarebird.core.detector import Level
from rarebird.core.errors import RarebirdError
from rarebird.core.framing import Framing
from rarebird.core.reading import Reading
from rarebird.io.output import check_writable, staging

FORMAT_VERSION = 1
CARD_FILE = "model.json"
GRAPH = "onnx"
"""The name, among a student's weights, of the bytes of its ONNX graph."""

_VERSION_KEY, _DIGEST_KEY = "rarebird_format", "weights_sha256"
_ANY_WEIGHTS = f"weights-{'[0-9a-f]' * 12}.safetensors"


class ClassCard(BaseModel, frozen=True):
    name: Annotated[str, Field(min_length=1)]
    threshold: Annotated[float, Field(ge=0, le=1)]
    shots: PositiveInt


class Agreement(BaseModel, frozen=True):
    """Of a student with its teacher, on ground that it did not learn from."""

    ap50: float
    """With the teacher's finds as the truth."""
    teacher: int
    student: int
    """How many each counts."""


class Card(BaseModel, frozen=True, allow_inf_nan=False):
    """Everything about a model but its weights."""

    recipe: Literal["quick", "fomc", "student"]
    classes: Annotated[tuple[ClassCard, ...], Field(min_length=1)]
    upright: bool
    levels: tuple[Level, ...]
    resolution_m: Annotated[float, Field(gt=0)] | None
    """Metres a pixel of the images learned from, if they were located."""
    reading: Reading = Reading()
    """The bands that were learned from, and their scaling."""
    complete: bool
    effort: str
    seed: int
    training: dict[str, Any] = {}
    """The recipe's own options, for the record."""
    agreement: dict[str, Agreement] = {}
    settings: dict[str, Any]
    """What the recipe needs to rebuild its network."""
    rarebird_version: str

    @model_validator(mode="after")
    def _check_levels(self) -> Self:
        searched = {class_id for level in self.levels for class_id in level.class_ids}
        if searched != set(range(len(self.classes))):
            raise ValueError("each class must be in a level")
        if not all(
            0 < level.scale <= 64 and 0 <= level.overlap < level.tile for level in self.levels
        ):
            raise ValueError("a level's scale or overlap is out of range")
        if len(self.reading.bands) > 3 or any(s.black >= s.white for s in self.reading.stretches):
            raise ValueError("the bands or their stretches are out of range")
        return self


class ChipCard(BaseModel, frozen=True, allow_inf_nan=False):
    """Everything about a classifier but its weights."""

    recipe: Literal["classify"] = "classify"
    chips: Annotated[dict[str, PositiveInt], Field(min_length=2)]
    """How many of each class it learned from."""
    synthetic: dict[str, PositiveInt] = {}
    """Likewise, of the chips that were generated."""
    outputs: tuple[str, ...]
    """The classes in the network's order, which a tool that sorts JSON's keys leaves alone."""
    framing: Framing
    cutting: Framing | None = None
    """How its chips were cut from scenes, if rarebird cut them."""
    network: Literal["small", "resnet50"] = "small"
    channels: Annotated[int, Field(ge=1, le=3)]
    plain: bool = False
    voters: PositiveInt = 1
    effort: str
    seed: int
    rarebird_version: str

    @model_validator(mode="after")
    def _check_outputs(self) -> Self:
        if sorted(self.outputs) != sorted(self.chips):
            raise ValueError("`chips` and `outputs` must name the same classes")
        return self


class Stored(NamedTuple):
    card: Card
    weights: Mapping[str, NDArray[Any]]


def check_model_output(folder: Path) -> None:
    """Fail now if a model can't go to `folder`, or would be mixed in with other files."""
    check_writable(folder, folder=True)
    card = folder / CARD_FILE
    if card.is_file() and _VERSION_KEY.encode() in card.read_bytes():
        return
    ours = {*folder.glob(".*"), *folder.glob(_ANY_WEIGHTS)}
    if set(folder.glob("*")) - ours:
        raise RarebirdError(
            f"{folder} holds files and is not a rarebird model. Give -o a new or empty folder."
        )


def write_model(folder: Path, card: Card | ChipCard, weights: Mapping[str, NDArray[Any]]) -> None:
    """Weights are named by their content, so replacing the card alone swaps the whole model."""
    check_model_output(folder)
    data = safetensors.save(dict(weights))
    digest = hashlib.sha256(data).hexdigest()
    stored = {_VERSION_KEY: FORMAT_VERSION, **card.model_dump(mode="json"), _DIGEST_KEY: digest}
    with staging(folder, last=CARD_FILE) as scratch:
        (scratch / _weights_name(digest)).write_bytes(data)
        text = json.dumps(stored, indent=2, ensure_ascii=False)
        (scratch / CARD_FILE).write_text(text + "\n", encoding="utf-8")
    for old in set(folder.glob(_ANY_WEIGHTS)) - {folder / _weights_name(digest)}:
        old.unlink()


def is_classifier(folder: Path) -> bool:
    """False for a damaged card, which is reported when it is read."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        return json.loads((folder / CARD_FILE).read_bytes())["recipe"] == "classify"
    return False


def read_model(folder: Path) -> Stored:
    return Stored(*read_folder(folder, Card))


def read_folder[AnyCard: (Card, ChipCard)](
    folder: Path, kind: type[AnyCard]
) -> tuple[AnyCard, dict[str, NDArray[Any]]]:
    if not (folder / CARD_FILE).is_file():
        raise RarebirdError(
            f"There is no model at {folder}: looked for {folder / CARD_FILE}. "
            "Give the folder that `rarebird learn -o` wrote."
        )
    try:
        stored = json.loads((folder / CARD_FILE).read_bytes())
        if stored[_VERSION_KEY] > FORMAT_VERSION:
            raise RarebirdError(
                f"The model at {folder} has format {stored[_VERSION_KEY]}, which is newer than "
                f"this rarebird's {FORMAT_VERSION}. Upgrade rarebird."
            )
        other = Card if kind is ChipCard else ChipCard
        if stored["recipe"] in get_args(other.model_fields["recipe"].annotation):
            does = "finds objects, so it is not" if kind is ChipCard else "names chips, so it is"
            raise RarebirdError(f"The model at {folder} {does} for `rarebird classify`.")
        card, digest = kind.model_validate(stored), stored[_DIGEST_KEY]
        weights_file = folder / _weights_name(digest)
        data = weights_file.read_bytes()
    except ValidationError as error:
        problem = error.errors()[0]
        where = ".".join(map(str, problem["loc"])) or "the card"
        raise damaged(folder, f"{CARD_FILE}, {where}: {problem['msg']}") from error
    except json.JSONDecodeError as error:
        raise damaged(folder, f"{CARD_FILE}, line {error.lineno}: {error.msg}") from error
    except UnicodeDecodeError as error:
        raise damaged(folder, f"{CARD_FILE} is not UTF-8 text") from error
    except KeyError as error:
        raise damaged(folder, f"{CARD_FILE} has no {error}") from error
    except (ValueError, TypeError) as error:
        raise damaged(folder, f"{CARD_FILE} is not as rarebird writes it") from error
    except OSError as error:
        raise damaged(folder, f"{Path(error.filename).name}: {error.strerror}") from error
    if hashlib.sha256(data).hexdigest() != digest:
        raise damaged(folder, f"{weights_file.name} is cut off or changed")
    return card, safetensors.load(data)


def damaged(folder: Path | str, reason: str) -> RarebirdError:
    return RarebirdError(f"The model at {folder} is damaged ({reason}). Copy or learn it again.")


def _weights_name(digest: str) -> str:
    return f"weights-{digest[:12]}.safetensors"
