"""Images that a Python caller holds: arrays, tensors and torch Datasets, with or without labels."""

import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from PIL import Image

from tailwise.core.errors import UserError
from tailwise.core.progress import log
from tailwise.data.catalog import Catalog
from tailwise.data.label_cells import unlabeled_markers
from tailwise.data.labels import clean_label
from tailwise.data.limits import UnreadableImage
from tailwise.data.origins import is_tensor
from tailwise.data.sheets import cell_text

ITEMS_TRIED = 16  # a random flip, the mildest of transforms, gets past them once in 65,000 times
_BELOW_BLACK = -0.25  # resampling undershoots 0 by less
_IMAGE_KEYS, _LABEL_KEYS = ("image", "img", "pixel_values"), ("label", "labels", "target")
_ITEM_FORMS = 'an image, (image, label), or a dict with "image" and "label"'


def is_dataset(source: object) -> bool:
    data = sys.modules.get("torch.utils.data")  # whoever has a Dataset has imported it
    return data is not None and isinstance(source, data.Dataset | data.DataLoader)


def dataset_catalog(dataset: Any, *, labeled: bool) -> Catalog:
    """Unless `labeled`, the items' labels are never looked at."""
    data, name = sys.modules["torch.utils.data"], type(dataset).__name__
    if isinstance(dataset, data.DataLoader):
        raise UserError("Give the DataLoader's `.dataset`. tailwise makes its own batches.")
    if not isinstance(dataset, data.IterableDataset) and not hasattr(dataset, "__len__"):
        raise UserError(f"{name} has no length. Give it a __len__ method.")
    items = _Items(list(dataset) if isinstance(dataset, data.IterableDataset) else dataset, name)
    catalog = Catalog.from_memory(items)
    catalog.sources = [name] * len(catalog)
    _require_steady(catalog, name)
    _warn_if_normalised(items)
    if labeled:
        catalog.labels = _label_texts([items.label(row) for row in range(len(items))], name, _class_names(dataset))
    return catalog


def with_labels(catalog: Catalog, labels: Any) -> Catalog:
    """The rows of `catalog`, with one of the `labels` each."""
    if len(labels) != len(catalog):
        raise UserError(f"The pair (images, labels) has {len(catalog):,} images but {len(labels):,} labels.")
    catalog.labels = _label_texts(_plain(labels), "The labels", None)
    return catalog


def _plain(labels: Any) -> list[Any]:
    if hasattr(labels, "to_numpy"):  # pandas has blanks of several kinds
        labels = labels.to_numpy(dtype=object, na_value=None)
    return labels.tolist() if hasattr(labels, "tolist") else list(labels)


class _Items:
    """A Dataset's images. They are read when they are needed, as a pool of decoded photos would not fit in memory."""

    def __init__(self, dataset: Any, name: str) -> None:
        self.dataset, self.name = dataset, name
        self._turn = threading.Lock()  # a Dataset is written for processes of its own, and may share a file handle

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, row: int) -> Any:
        image, _ = self._image_and_label(row)
        if not (isinstance(image, Image.Image | bytes) or hasattr(image, "__array__")):
            raise UnreadableImage(f"its image is a {type(image).__name__}; an item must be {_ITEM_FORMS}")
        return image

    def label(self, row: int) -> Any:
        with suppress(UnreadableImage):  # it is reported with the other images that cannot be read
            return self._image_and_label(row)[1]

    def _image_and_label(self, row: int) -> tuple[Any, Any]:
        try:
            with self._turn:
                item = self.dataset[row]
        except Exception as error:  # from the caller's code
            raise UnreadableImage(f"the Dataset raised {type(error).__name__}: {error}") from error
        if isinstance(item, Mapping):
            return _first_of(item, _IMAGE_KEYS), _first_of(item, _LABEL_KEYS)
        image, label, *_ = (*item, None) if isinstance(item, tuple | list) else (item, None)
        return image, label


def _first_of(item: Mapping[str, Any], keys: Sequence[str]) -> Any:
    return next((item[key] for key in keys if key in item), None)


def _require_steady(catalog: Catalog, name: str) -> None:
    """An image is known by its content, so it must be the same each time that it is read."""
    rows = np.unique(np.linspace(0, len(catalog) - 1, min(len(catalog), ITEMS_TRIED), dtype=int)).tolist()
    errors = []
    for row in rows:
        try:
            if catalog.read(row) != catalog.read(row):
                raise UserError(
                    f"{name} gives another image each time that item {row} is read. Take its random transforms off: "
                    "tailwise augments the images itself."
                )
        except UnreadableImage as error:
            errors.append(error)
    if rows and len(errors) == len(rows):
        raise UserError(f"The items of {name} cannot be read. Of the first, {errors[0]}.")


def _warn_if_normalised(items: _Items) -> None:
    """Such values get a scale of their own, on which the same pictures as files would look different."""
    with suppress(UnreadableImage):
        images = map(items.__getitem__, range(min(len(items), ITEMS_TRIED)))
        if any(is_tensor(image) and image.is_floating_point() and image.min() < _BELOW_BLACK for image in images):
            log.warning(
                "The images of %s look normalised. Take Normalize off, or they will differ from the same images as "
                "files: tailwise normalises them itself.",
                items.name,
            )


def _class_names(dataset: Any) -> Sequence[Any] | None:
    """What torchvision's Datasets call their class numbers, also through a Subset or a ConcatDataset."""
    data = sys.modules["torch.utils.data"]
    if isinstance(dataset, data.Subset):
        return _class_names(dataset.dataset)
    if isinstance(dataset, data.ConcatDataset):
        first, *others = map(_class_names, dataset.datasets)
        if first and any(other and other != first for other in others):
            raise UserError("The parts of the ConcatDataset number their classes differently. Give them as a list.")
        return first
    is_renumbered = getattr(dataset, "target_transform", None) is not None
    names = None if is_renumbered else getattr(dataset, "classes", None)
    return list(names) if isinstance(names, list | tuple | np.ndarray) else None


def _label_texts(labels: Sequence[Any], source: str, names: Sequence[Any] | None) -> list[str]:
    texts = []
    for row, given in enumerate(labels):
        values = np.ravel(given.tolist() if is_tensor(given) else given).tolist()
        if len(values) != 1:
            raise UserError(
                f"{source}: item {row} has {len(values)} values as its label, and an image takes one class. "
                "Turn one-hot labels into numbers with argmax."
            )
        (label,) = values
        if names and isinstance(label, int) and label >= len(names):
            raise UserError(f"{source}: item {row} has the label {label}, but `classes` has only {len(names)} names.")
        is_numbered = isinstance(label, int) and label >= 0
        texts.append(clean_label(cell_text(names[label] if names and is_numbered else label)))
    markers = unlabeled_markers(texts) | ({"-1"} if names else set())
    return ["" if text in markers else text for text in texts]
