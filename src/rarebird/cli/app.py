"""The command, and the options that several verbs share."""

from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from rarebird import __version__
from rarebird.core import reading

app = App(
    name="rarebird",
    help="Box a few objects in an aerial, satellite or radar image, and get the rest on a map.",
    version=__version__,
    help_format="plaintext",
    default_parameter=Parameter(negative=()),
    suppress_keyboard_interrupt=False,
    result_action="return_none",
)

Output = Annotated[Path, Parameter(name=["--output", "-o"])]
Images = Annotated[
    str | None,
    Parameter(help="The image, its link, or a folder of images, if not beside the labels."),
]
Layer = Annotated[
    str | None, Parameter(help="The layer to read, in a GeoPackage that has several.")
]
ClassField = Annotated[
    str | None, Parameter(help="A map layer's column of classes. By default, class or label.")
]
Bands = Annotated[
    str | None, Parameter(help="One to three bands to see, by number or name, as 3,2,1 or VV,VH.")
]
ModelBands = Annotated[
    str | None, Parameter(help="The bands to see in place of the model's, as 3,2,1 or VV,VH.")
]
Values = Annotated[
    reading.Values | None,
    Parameter(
        help="What the numbers of an image deeper than 8 bits are. By default, judged from them."
    ),
]
Device = Annotated[
    str | None, Parameter(help="cpu, cuda, cuda:N or mps. By default, the fastest there is.")
]
