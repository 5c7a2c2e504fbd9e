"""Array type aliases; docstrings give each array's shape and units."""

import os
from typing import Any, TypeAlias

from numpy.typing import NDArray

# The annotations of OpenCV and NumPy arithmetic lose dtypes, so these aliases only document them.
ImageArray: TypeAlias = NDArray[Any]  # uint8; BGR unless stated
FloatArray: TypeAlias = NDArray[Any]  # float32 unless stated
IntArray: TypeAlias = NDArray[Any]
MaskArray: TypeAlias = NDArray[Any]  # bool

ImageLike: TypeAlias = str | os.PathLike[str] | bytes | ImageArray  # bytes: a file's contents
