"""What the public functions take as images."""

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    import numpy as np
    import pandas
    from PIL import Image

    from tailwise.data.catalog import Catalog

Location: TypeAlias = "str | os.PathLike[str] | Catalog | pandas.DataFrame"
Labeled: TypeAlias = "Location | Iterable[Location]"  # class folders or label tables
Picture: TypeAlias = "Image.Image | np.ndarray | bytes"
Images: TypeAlias = "Location | Picture | Iterable[Location | Picture]"  # a path may be a folder, a table or one file
