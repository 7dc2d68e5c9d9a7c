"""Images that a model can't read as it read those that it learned from."""

import logging
from collections.abc import Collection

from rarebird.core.reading import Reading
from rarebird.io.rasters.raster import Raster

log = logging.getLogger(__name__)


def note_misfits(rasters: Collection[Raster], reading: Reading) -> None:
    """Each kind is said once, of the first image that has it."""
    for raster in [each for each in rasters if each.survey.bands.lacks][:1]:
        used = ", ".join(str(position + 1) for position in raster.survey.bands.positions)
        log.warning(
            "%s lacks the bands that the model learned from (%s), so it is read in band %s. "
            "Choose with --bands.",
            *(raster.scene.name, ", ".join(reading.bands), used),
        )
    for raster in [each for each in rasters if each.survey.is_out_of_range][:1]:
        log.info(
            "The values of %s are far from those learned from, so it gets a stretch of its own.",
            raster.scene.name,
        )
