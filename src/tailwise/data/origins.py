"""The places that image bytes come from: files, a Parquet column, or objects in memory."""

import bisect
import functools
import hashlib
import io
import itertools
import os
import re
import sys
import threading
from collections import Counter, OrderedDict
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar, Protocol

import numpy as np
from PIL import Image, ImageFile

from tailwise.core.errors import UserError
from tailwise.core.files import scratch_file
from tailwise.data.formats import deep_grey_type, is_deep_grey
from tailwise.data.limits import MAX_FILE_BYTES, UnreadableImage
from tailwise.data.pixels import orientation_of, to_eight_bits, upright

PARQUET_ROW = re.compile(r"(.+\.parquet)#(\d+)", re.IGNORECASE)  # how a table names an image inside a Parquet file
MOST_BANDS = 4  # of an ordinary picture: red, green, blue and opacity


class Origin(Protocol):
    def read(self, key: Any) -> bytes: ...

    def address(self, key: Any) -> str | None:
        """An absolute path, or `file.parquet#row`; None for an image in memory."""

    def stamp(self, key: Any) -> str: ...


class Files:
    """Files under a folder, by relative or absolute path."""

    def __init__(self, root: Path) -> None:
        self.root = os.path.join(root.resolve(), "")  # noqa: PTH118 - pathlib would double the time per tiny file

    def address(self, key: str) -> str:
        return os.path.join(self.root, key)  # noqa: PTH118

    def stamp(self, key: str) -> str:
        status = os.stat(self.address(key))  # noqa: PTH116
        return f"{status.st_size} {status.st_mtime_ns}"

    def read(self, key: str) -> bytes:
        with open(self.address(key), "rb", buffering=0) as file:  # noqa: PTH123
            if os.fstat(file.fileno()).st_size > MAX_FILE_BYTES:
                raise UnreadableImage(f"the file is over the limit of {MAX_FILE_BYTES // 2**30} GiB")
            return file.read()


class ParquetImages:
    """The image column of a Hugging Face Parquet file, by row, loaded one row group at a time."""

    CACHE_BYTES = 2**28
    _cache: ClassVar[OrderedDict[tuple["ParquetImages", int], Any]] = OrderedDict()  # one budget for all files
    _lock = threading.Lock()

    def __init__(self, path: Path) -> None:
        import pyarrow.parquet as pq

        self.path = path.parent.resolve() / path.name  # a link's target may lack the suffix that tables go by
        with pq.ParquetFile(self.path) as file:
            column = self.find_column(file.schema_arrow)
            sizes = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
        if column is None:
            raise UserError(f"{path} has no column of images.")
        self.column = column
        self.starts = [0, *itertools.accumulate(sizes)]
        self.loads: Counter[int] = Counter()
        self._unpacked: dict[int, np.ndarray] = {}  # where a row group's images start in the scratch file

    @staticmethod
    def find_column(schema: Any) -> str | None:
        import pyarrow as pa

        return next(
            (f.name for f in schema if pa.types.is_struct(f.type) and f.type.get_field_index("bytes") >= 0), None
        )

    def __len__(self) -> int:
        return self.starts[-1]

    def address(self, key: int) -> str:
        return f"{self.path}#{key}"

    def stamp(self, key: int) -> str:
        return f"{key} {self.path.stat().st_mtime_ns}"

    def read(self, key: int) -> bytes:
        group = bisect.bisect_right(self.starts, key) - 1
        row = key - self.starts[group]
        with self._lock:
            if group in self._unpacked:
                start, end = self._unpacked[group][row : row + 2].tolist()
                _scratch_file().seek(start)
                return _scratch_file().read(end - start)
            return self._bytes(self._row_group(group)[row])

    def _bytes(self, cell: Any) -> bytes:
        image = cell.as_py() or {}
        if image.get("bytes") is None and image.get("path"):  # the layout also allows a link to a file
            return Files(self.path.parent).read(image["path"])
        return image.get("bytes") or b""

    def _row_group(self, group: int) -> Any:
        import pyarrow.parquet as pq

        if (self, group) not in self._cache:
            while sum(column.nbytes for column in self._cache.values()) > self.CACHE_BYTES:
                self._cache.popitem(last=False)
            with pq.ParquetFile(self.path) as file:
                self._cache[self, group] = file.read_row_group(group, [self.column], use_threads=False)[0]
            self.loads[group] += 1
            if self.loads[group] == 3:  # rows are wanted in random order, which would load a group for each image
                with suppress(OSError):
                    self._unpack(group)
        self._cache.move_to_end((self, group))
        return self._cache[self, group]

    def _unpack(self, group: int) -> None:
        file = _scratch_file()
        offsets = [file.seek(0, os.SEEK_END)]
        for cell in self._cache[self, group]:
            file.write(self._bytes(cell))
            offsets.append(file.tell())
        file.flush()
        self._unpacked[group] = np.array(offsets)


_scratch_file = functools.cache(scratch_file)


class Memory:
    """PIL images, arrays or encoded bytes, by position. Pixels travel as .npy bytes, so one decoder serves all."""

    _lock = threading.Lock()

    def __init__(self, images: Any) -> None:
        self.images = images

    def address(self, key: int) -> None:
        return None

    def stamp(self, key: int) -> str:
        return hashlib.sha256(self.read(key)).hexdigest()

    def read(self, key: int) -> bytes:
        image = self.images[key]
        if isinstance(image, bytes):
            return image
        if isinstance(image, ImageFile.ImageFile) and image.tile and image.fp and image.tell() == 0:
            # Not loaded, and so not edited. Its file may hold depth and channels that Pillow would drop.
            with self._lock:
                image.fp.seek(0)
                return image.fp.read()
        buffer = io.BytesIO()
        array = _upright_values(image) if isinstance(image, Image.Image) else _channels_last(image)
        np.save(buffer, np.ascontiguousarray(array), allow_pickle=False)
        return buffer.getvalue()


def is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")  # whoever has a tensor has imported it
    return torch is not None and isinstance(value, torch.Tensor)


def _channels_last(image: Any) -> np.ndarray:
    """A tensor has its channels first unless its shape rules that out, and an array only if its shape shows it."""
    if from_torch := is_tensor(image):
        image = (image.float() if image.is_floating_point() else image).numpy(force=True)  # NumPy has no bfloat16
    array = np.asarray(image)
    is_first = array.ndim == 3 and array.shape[2] > MOST_BANDS and (from_torch or len(array) <= MOST_BANDS)
    return np.moveaxis(array, 0, -1) if is_first else array


def _upright_values(image: Image.Image) -> np.ndarray:
    if not is_deep_grey(image):
        return np.asarray(to_eight_bits(image))
    return np.asarray(upright(image, orientation_of(image)), deep_grey_type(image))
