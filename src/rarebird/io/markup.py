"""XML and JSON, within the limits, with errors that name the file and the place."""

import io
import re
from pathlib import Path
from typing import Annotated, Any
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import iterparse
from pydantic import BaseModel, Field, TypeAdapter, ValidationError
from pydantic_core import from_json

from rarebird.core import limits
from rarebird.core.errors import RarebirdError
from rarebird.io.text import LARGEST_NUMBER, head, read_bytes, read_text

Number = Annotated[float, Field(gt=-LARGEST_NUMBER, lt=LARGEST_NUMBER)]

_FIRST_TAG = re.compile(r"<!--.*?(?:-->|\Z)|<([A-Za-z_][\w.-]*)", re.S)


class Record(BaseModel, coerce_numbers_to_str=True, str_strip_whitespace=True):
    """A part of a JSON file. Fields that it does not name are passed over."""


def root_tag(file: Path) -> str:
    return next((tag[1] for tag in _FIRST_TAG.finditer(head(file)) if tag[1]), "")


def read_xml(file: Path) -> Element:
    depth, source = 0, io.BytesIO(read_bytes(file).lstrip())
    try:
        for event, element in iterparse(source, ("start", "end")):
            depth += 1 if event == "start" else -1
            limits.refuse_past(limits.NESTING, depth, "nested elements", file, "Export it again.")
            root = element
    except DefusedXmlException as error:
        raise RarebirdError(
            f"{file} defines XML entities, which are not read. Remove them."
        ) from error
    except ParseError as error:
        raise RarebirdError(f"{file} is not whole XML: {error}. Export it again.") from error
    except (ValueError, LookupError) as error:
        raise RarebirdError(
            f"{file} declares an encoding that can't be read. Save it as UTF-8, with "
            'encoding="UTF-8" in its first line.'
        ) from error
    return root


def read_json(file: Path) -> Any:
    try:
        return from_json(read_text(file))  # it stops at the same depth as `limits.NESTING`
    except ValueError as error:
        if "recursion" in str(error):
            limits.refuse_past(
                limits.NESTING, float("inf"), "nested values", file, "Export it again."
            )
        raise RarebirdError(f"{file} is not whole JSON: {error}. Export it again.") from error


def checked[Shape](value: Any, shape: TypeAdapter[Shape], where: object) -> Shape:
    try:
        return shape.validate_python(value)
    except ValidationError as error:
        problem = error.errors(include_input=False)[0]
        place = "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in problem["loc"])
        # pydantic's own words name a class of ours.
        is_record = problem["type"] == "model_type"
        cause = "Input should be keys with values" if is_record else problem["msg"]
        raise RarebirdError(
            f"{where}, at {place.lstrip('.') or 'the top'}: {cause}. Correct it."
        ) from error
