"""HRSC2016 `Annotations`: an XML file for each image."""

from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

from rarebird.core.labels import Label
from rarebird.io.markup import read_xml, root_tag
from rarebird.io.sheet import Sheet, is_true, stated_size, turned
from rarebird.io.text import numbers, parse_rows

NAME = "HRSC2016"
SUFFIXES = (".xml",)
MARKS = (b"<HRSC_Object>",)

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
    return root_tag(file) == "HRSC_Image"


def read(file: Path) -> Iterator[Sheet]:
    root = read_xml(file)
    rows = parse_rows(file, enumerate(root.iter("HRSC_Object"), start=1), _parse, "object")
    size = stated_size(root.findtext("Img_SizeWidth"), root.findtext("Img_SizeHeight"))
    yield Sheet(file, (file.stem,), list(rows), size)


def _parse(ship: Element) -> Label:
    points = turned(*numbers(ship.findtext(field, "") for field in _BOX))
    class_id = ship.findtext("Class_ID", "").strip()
    if class_id not in _NAMES:
        raise ValueError(f"expected a Class_ID such as 100000001, not {class_id[:40]!r}")
    return Label(_NAMES[class_id], points, is_true(ship.findtext("difficult")))
