"""`review`: the page on which a person draws, learns, finds and corrects."""

from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

from rarebird.api.learning import Effort, check_learning
from rarebird.core.address import AnyPath, optional_path
from rarebird.core.errors import require
from rarebird.core.extras import require_extra
from rarebird.core.reading import Reading, Values


def review(
    images: AnyPath,
    *,
    labels: AnyPath | None = None,
    model: AnyPath | None = None,
    finds: AnyPath | None = None,
    port: int = 0,
    browser: bool = True,
    layer: str | None = None,
    class_field: str | None = None,
    bands: str | Sequence[str | int] | None = None,
    values: Values | None = None,
    effort: Effort = "normal",
    seed: int = 0,
    device: str | None = None,
    backbone: AnyPath | None = None,
) -> None:
    """Print the page's address, and serve it until Ctrl+C.

    Args:
        images: An image, its link, or a folder of images.
        labels: A GeoPackage of the page's, or a new one. Any other labels are copied, and stay.
        model: A model to detect with until a new one is learned. It is never changed.
        finds: What `detect` wrote, to correct.
        port: By default, any free one.
        browser: Open the page too.

    The other arguments are those of `learn`.
    """
    require_extra("web", "review")
    from rarebird.web.album import Album
    from rarebird.web.desk import Desk
    from rarebird.web.files import SavedModel, open_labels
    from rarebird.web.server import listen, serve

    require(0 <= port < 2**16, "--port", port, "from 0 to 65535")
    check_learning(None, effort, seed)
    given = None if model is None else SavedModel.checked(Path(model))
    with listen(port) as listener:
        album = Album(images, Reading.asked(bands, values))
        album.raster(0)
        file = open_labels(album, optional_path(labels), layer, class_field)
        options = {
            "bands": bands,
            "values": values,
            "effort": effort,
            "seed": seed,
            "device": device,
            "backbone": backbone,
        }
        with closing(Desk(album, file, given, options)) as desk, suppress(KeyboardInterrupt):
            if finds is not None:
                desk.show_finds(Path(finds))
            serve(desk, listener, browser)
