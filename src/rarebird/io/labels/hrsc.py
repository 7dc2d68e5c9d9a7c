"""HRSC2016 `Annotations`: an XML file for each image."""

from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from rarebird.core.boxes import to_corners
from rarebird.core.errors import RarebirdError
from rarebird.core.labels import Label
from rarebird.io.text import numbers, parse_rows, read_text

NAME = "HRSC2016"
SUFFIX = ".xml"
UPRIGHT = False

# By the last digits of `Class_ID`. Ships too rare for a class of their own go to their parent's.
_CLASS_IDS = {
    "Ship": (1,),
    "Aircraft-carrier": (2, 12, 13, 31, 32, 33),
    "Warcraft": (3, 14, 17, 28),
    "Merchant-ship": (4, 24, 26),
    "Nimitz": (5,),
    "Enterprise": (6,),
    "Arleigh-Burke": (7,),
    "WhidbeyIsland": (8,),
    "Perry": (9,),
    "Sanantonio": (10,),
    "Ticonderoga": (11,),
    "Austen": (15,),
    "Tarawa": (16,),
    "Container": (18,),
    "CommanderA": (19,),
    "Car-carrierA": (20,),
    "Hovercraft": (22,),
    "ContainerA": (25,),
    "Submarine": (27,),
    "Medical": (29,),
    "Car-carrierB": (30,),
}
_NAMES = {f"1000000{each:02}": name for name, ids in _CLASS_IDS.items() for each in ids}
_BOX = ("mbox_cx", "mbox_cy", "mbox_w", "mbox_h", "mbox_ang")


def recognises(file: Path) -> bool:
    return b"<HRSC_Image" in file.read_bytes()


def read(file: Path, image: str) -> Iterator[Label]:
    def parse(ship: ElementTree.Element) -> Label:
        box = numbers(ship.findtext(field, "") for field in _BOX)
        class_id = ship.findtext("Class_ID", "").strip()
        if class_id not in _NAMES:
            raise ValueError(f"expected a Class_ID such as 100000001, not {class_id[:40]!r}")
        difficult = ship.findtext("difficult", "0").strip() == "1"
        return Label(
            image, _NAMES[class_id], to_corners(np.array([box])).ravel().tolist(), difficult
        )

    text = read_text(file).lstrip()
    if "<!ENTITY" in text:
        raise RarebirdError(f"{file} defines XML entities, which are not read. Remove them.")
    try:
        root = ElementTree.fromstring(text)
    except ElementTree.ParseError as error:
        raise RarebirdError(f"{file} is not whole XML: {error}. Copy it again.") from error
    if root.tag != "HRSC_Image":
        raise RarebirdError(f"{file} is not HRSC2016 XML, as its neighbours are. Move it away.")
    return parse_rows(file, enumerate(root.iter("HRSC_Object"), start=1), parse, "object")
