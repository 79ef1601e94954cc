"""The public archives, and fetching them into the cache."""

import hashlib
import http.client
import urllib.request
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from tailwise.core.errors import UserError
from tailwise.core.files import atomic_path, cache_dir
from tailwise.core.progress import progress


class Archive(NamedTuple):
    url: str
    md5: str

    @property
    def file_name(self) -> str:
        return self.url.rpartition("/")[2]


# The addresses and checksums that torchvision uses.
PUBLIC = {
    "cifar10": Archive("https://www.cs.toronto.edu/~kriz/cifar-10-python.tar.gz", "c58f30108f718f92721af3b95e74349a"),
    "cifar100": Archive("https://www.cs.toronto.edu/~kriz/cifar-100-python.tar.gz", "eb9058c3a382ffc7106e4002c42a8d85"),
    "stl10": Archive("http://ai.stanford.edu/~acoates/stl10/stl10_binary.tar.gz", "91f7769df0f17e558f3565bffb0c7dfb"),
}


def datasets_dir() -> Path:
    folder = cache_dir() / "datasets"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def download(archive: Archive) -> Path:
    """The archive in the cache. It gets its name only once it is whole and its checksum is right."""
    path = datasets_dir() / archive.file_name
    with FileLock(f"{path}.lock"):
        if not path.exists():
            with atomic_path(path) as partial:
                if (found := _fetch(archive, partial)) != archive.md5:
                    raise UserError(
                        f"The download from {archive.url} has the MD5 {found}, not {archive.md5}. Try again."
                    )
    return path


def _fetch(archive: Archive, path: Path) -> str:
    digest = hashlib.md5(usedforsecurity=False)
    try:
        with urllib.request.urlopen(archive.url, timeout=60) as response, path.open("wb") as file:
            size = int(response.headers.get("Content-Length", 0)) >> 20
            with progress(f"Downloading {archive.file_name}", size or None, "MiB") as bar:
                while chunk := response.read(1 << 20):
                    digest.update(chunk)
                    file.write(chunk)
                    bar.update()
    except (OSError, http.client.HTTPException) as error:
        raise UserError(
            f"Cannot download {archive.url} ({getattr(error, 'reason', error)}). "
            "Fetch it elsewhere and pass it with --data, or pass Hugging Face Parquet files."
        ) from error
    return digest.hexdigest()
