"""A file for each band, as one VRT."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np
import rasterio
from rasterio.dtypes import dtype_rev, typename_fwd
from rasterio.enums import MaskFlags

from rarebird.core.address import BandFiles
from rarebird.io.folders import is_product
from rarebird.io.markup import read_xml
from rarebird.io.rasters.blocks import numpy_type
from rarebird.io.text import numbers, parse_rows

_PRODUCT_OFFSETS = ("BOA_ADD_OFFSET", "RADIO_ADD_OFFSET")  # of levels 2A and 1C


def stack_of(image: BandFiles) -> str:
    """On the grid of the finest band."""
    shift = _product_offset(image.bands[0][1])
    with ExitStack() as stack:
        parts = [stack.enter_context(rasterio.open(file.absolute())) for _, file in image.bands]
        finest = max(parts, key=lambda part: part.width)
        root = _placed_like(finest)
        common = np.result_type(*(numpy_type(part.dtypes[0]) for part in parts))
        for (name, _), part in zip(image.bands, parts, strict=True):
            band = SubElement(root, "VRTRasterBand", dataType=typename_fwd[dtype_rev[common.name]])
            for tag, value in {
                "Description": name,
                "Scale": part.scales[0],
                "Offset": part.offsets[0] or shift,
                "UnitType": part.units[0],
                "NoDataValue": part.nodata,
            }.items():
                if value is not None:
                    SubElement(band, tag).text = str(value)
            _add_source(band, part, "1", finest, "bilinear")
            if MaskFlags.per_dataset in part.mask_flag_enums[0]:
                mask = SubElement(SubElement(band, "MaskBand"), "VRTRasterBand", dataType="Byte")
                _add_source(mask, part, "mask,1", finest, "nearest")
    return tostring(root, encoding="unicode")


def _placed_like(part: Any) -> Element:
    root = Element("VRTDataset", rasterXSize=str(part.width), rasterYSize=str(part.height))
    if part.crs:
        SubElement(root, "SRS").text = part.crs.to_wkt()
    if not part.transform.is_identity:
        SubElement(root, "GeoTransform").text = ",".join(map(str, part.transform.to_gdal()))
    elif part.gcps[1]:
        points = SubElement(root, "GCPList", Projection=part.gcps[1].to_wkt())
        for p in part.gcps[0]:
            SubElement(points, "GCP", Pixel=str(p.col), Line=str(p.row), X=str(p.x), Y=str(p.y))
    return root


def _add_source(band: Element, part: Any, which: str, finest: Any, resampling: str) -> None:
    source = SubElement(band, "SimpleSource", resampling=resampling)
    SubElement(source, "SourceFilename").text = part.name
    SubElement(source, "SourceBand").text = which
    for tag, each in (("SrcRect", part), ("DstRect", finest)):
        SubElement(source, tag, xOff="0", yOff="0", xSize=str(each.width), ySize=str(each.height))


def _product_offset(band: Path) -> float:
    """Since 2022, Sentinel-2 stores all bands 1000 too high. Only its metadata says so."""
    for product in filter(is_product, band.absolute().parents):
        for file in product.glob("MTD_MSIL*.xml"):
            texts = (
                [each.text or ""] for each in read_xml(file).iter() if each.tag in _PRODUCT_OFFSETS
            )
            return next(parse_rows(file, enumerate(texts, 1), numbers, "offset"), [0.0])[0]
    return 0.0
