"""A style that QGIS finds in a GeoPackage: open boxes, in a colour for each class."""

import sqlite3
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, tostring

from rarebird.io.colours import class_colour

_STYLE = "rarebird"
_CREATE = """
    CREATE TABLE IF NOT EXISTS layer_styles (
        id INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL, f_table_catalog TEXT(256),
        f_table_schema TEXT(256), f_table_name TEXT(256), f_geometry_column TEXT(256),
        styleName TEXT(30), styleQML TEXT, styleSLD TEXT, useAsDefault BOOLEAN, description TEXT,
        owner TEXT(30), ui TEXT(30),
        update_time DATETIME DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ', 'now'))
    )"""
_REGISTER = """
    INSERT OR IGNORE INTO gpkg_contents (table_name, data_type, identifier)
    VALUES ('layer_styles', 'attributes', 'layer_styles')"""
_DELETE = "DELETE FROM layer_styles WHERE f_table_name = :layer AND styleName = :style"
_INSERT = """
    INSERT INTO layer_styles (f_table_catalog, f_table_schema, f_table_name, f_geometry_column,
        styleName, styleQML, styleSLD, description, owner, update_time, useAsDefault)
    VALUES ('', '', :layer, 'geom', :style, :qml, '', '', '', strftime('%Y-%m-%dT%H:%M:%fZ', 'now'),
        NOT EXISTS (SELECT 1 FROM layer_styles WHERE f_table_name = :layer AND useAsDefault))"""


def add_style(file: sqlite3.Connection, layer: str, classes: Sequence[str]) -> None:
    """It is the default, unless the user has saved one."""
    values = {"layer": layer, "style": _STYLE, "qml": _qml(classes)}
    for statement in (_CREATE, _REGISTER, _DELETE, _INSERT):
        file.execute(statement, values)


def styled_at(file: sqlite3.Connection, layer: str) -> str:
    """When `add_style` last ran, in the form of a GeoPackage's times; blank if it never did."""
    if not file.execute("SELECT 1 FROM sqlite_master WHERE name = 'layer_styles'").fetchone():
        return ""
    query = "SELECT max(update_time) FROM layer_styles WHERE f_table_name = ? AND styleName = ?"
    return file.execute(query, [layer, _STYLE]).fetchone()[0] or ""


def _qml(classes: Sequence[str]) -> str:
    root = Element("qgis", version="3.22.0", styleCategories="Symbology")
    renderer = SubElement(root, "renderer-v2", type="categorizedSymbol", attr="class")
    categories, symbols = SubElement(renderer, "categories"), SubElement(renderer, "symbols")
    # The blank category takes every other value, so that a box drawn later shows too.
    for number, name in enumerate([*classes, ""]):
        category = {
            "value": name,
            "label": name or "other",
            "symbol": str(number),
            "render": "true",
        }
        SubElement(categories, "category", category)
        symbol = SubElement(symbols, "symbol", type="fill", name=str(number), alpha="1")
        fill = SubElement(symbol, "layer", {"class": "SimpleFill", "enabled": "1"})
        options = SubElement(fill, "Option", type="Map")
        for key, value in {
            "style": "no",
            "outline_color": class_colour(number) if name else "#ffffff",
            "outline_width": "0.5",
            "outline_width_unit": "MM",
        }.items():
            SubElement(options, "Option", type="QString", name=key, value=value)
    SubElement(root, "layerGeometryType").text = "2"
    return tostring(root, encoding="unicode")
