"""Rasters, label formats, map layers and model folders."""
