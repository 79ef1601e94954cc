"""What the public functions take as images."""

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    import numpy as np
    import pandas
    from PIL import Image
    from torch import Tensor
    from torch.utils.data import Dataset

    from tailwise.data.catalog import Catalog

Location: TypeAlias = "str | os.PathLike[str] | Catalog | pandas.DataFrame | Dataset[Any]"
Pair: TypeAlias = tuple[Any, Any]  # (images, labels)
Labeled: TypeAlias = "Location | Pair | Iterable[Location | Pair]"
Picture: TypeAlias = "Image.Image | np.ndarray | Tensor | bytes"
Images: TypeAlias = "Location | Picture | Iterable[Location | Picture]"  # a path may be a folder, a table or one file
