"""Files as one zip archive in small volumes, for a machine that takes and returns only so much at a time."""

import io
import math
import re
import shutil
import time
import zipfile

from tailwise.core.errors import UserError
from tailwise.core.files import atomic_path
from tailwise.core.stored import reading

VOLUME_BYTES = 14 * 2**20  # for a limit of 16 MiB a file
PARCEL_VOLUMES = 4  # with the clone's 5 MiB, for a limit of 64 MiB a transfer
_NAME = re.compile(r"paper-(?P<stamp>\d{19})\.(?P<number>\d+)-of-(?P<count>\d+)")


def volumes_under(folder):
    return sorted(path for path in folder.rglob("paper-*") if _NAME.fullmatch(path.name))


def send(root, files, folder, *, in_parcels):
    """Replace the volumes under `folder` by those of `files`, named from `root`. Returns the folders written."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for path in files:
            archive.write(path, path.relative_to(root))
    earlier, stamp, places = volumes_under(folder), time.time_ns(), []
    count = math.ceil(content.getbuffer().nbytes / VOLUME_BYTES)
    content.seek(0)
    for index in range(count):
        places.append(folder / str(index // PARCEL_VOLUMES + 1) if in_parcels else folder)
        places[-1].mkdir(parents=True, exist_ok=True)
        with atomic_path(places[-1] / f"paper-{stamp}.{index + 1}-of-{count}") as partial:
            partial.write_bytes(content.read(VOLUME_BYTES))
    for path in earlier:
        path.unlink()
    return list(dict.fromkeys(places))


def keep(folder, inbox):
    """Copy volumes to where the next transfer will not replace them."""
    inbox.mkdir(parents=True, exist_ok=True)
    for path in volumes_under(folder):
        shutil.copyfile(path, inbox / path.name)


def missing_parcels(folder):
    """The numbers of those that the newest archive under `folder` still lacks."""
    return sorted({index // PARCEL_VOLUMES + 1 for index, path in enumerate(_newest(folder)) if path is None})


def unpack(folder, target):
    volumes = _newest(folder)
    if not volumes or None in volumes:
        raise UserError(f"{folder} lacks {'some' if volumes else 'all'} of the files that the command wrote.")
    with reading(folder, "Copy its files again."):
        zipfile.ZipFile(io.BytesIO(b"".join(path.read_bytes() for path in volumes))).extractall(target)


def _newest(folder):
    """Its volumes in order, with None for one that is absent."""
    names = {path: _NAME.fullmatch(path.name) for path in volumes_under(folder)}
    if not names:
        return []
    newest = max(names.values(), key=lambda name: name["stamp"])
    present = {int(name["number"]): path for path, name in names.items() if name["stamp"] == newest["stamp"]}
    return [present.get(number + 1) for number in range(int(newest["count"]))]
