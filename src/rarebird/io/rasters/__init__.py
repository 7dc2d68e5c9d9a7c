"""Images: finding them, opening them with GDAL, and reading any window as 8-bit RGB."""
