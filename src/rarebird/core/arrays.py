"""Names for the array types that cross module borders."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]
Names = NDArray[np.object_]
Pixels = NDArray[np.uint8]
Shapes = NDArray[np.object_]  # of shapely geometries
