"""Fetching the public archives into the cache, from the addresses and with the checksums that torchvision keeps."""

from pathlib import Path

from filelock import FileLock

from tailwise.core.errors import UserError
from tailwise.core.files import cache_dir


def datasets_dir() -> Path:
    folder = cache_dir() / "datasets"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def download(dataset: str) -> Path:
    from torchvision import datasets  # slow to import

    source = {"cifar10": datasets.CIFAR10, "cifar100": datasets.CIFAR100, "stl10": datasets.STL10}.get(dataset)
    if source is None:
        raise UserError(f"{dataset} cannot be downloaded. Say where its images are with --data.")
    path = datasets_dir() / source.filename
    try:
        with FileLock(f"{path}.lock"):  # a file that is there already is checked, and fetched again if it was cut short
            datasets.utils.download_url(source.url, path.parent, path.name, source.tgz_md5)
    except (OSError, RuntimeError) as error:
        raise UserError(
            f"Cannot download {source.url} ({getattr(error, 'reason', error)}). "
            "Fetch it elsewhere and pass it with --data, or pass Hugging Face Parquet files."
        ) from error
    return path
