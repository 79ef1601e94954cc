"""Finding the images under a folder."""

import os
import re
from collections import Counter, deque
from pathlib import Path

from tailwise.core.errors import UserError
from tailwise.core.progress import log, progress
from tailwise.data.catalog import Catalog
from tailwise.data.formats import HEADER_BYTES, IMAGE_SUFFIXES, is_dicom, looks_like_image
from tailwise.data.limits import limit_rows
from tailwise.data.origins import Files

HIDDEN = "hidden files and folders"
SYSTEM_NAMES = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "Thumbs.db", "desktop.ini"}
# Each scanner has its own suffix for DICOM, so unknown files are opened. These may lie beside every image, and are not.
_SIDECARS = ("txt", "json", "xml", "xmp", "csv", "tsv", "npy", "mp4", "avi", "mov", "cr2", "nef", "arw", "dng")
_MASK_WORDS = ("mask", "seg", "gt", "ground")
_MASK_NAME = re.compile(r"(.+)[ _.-](?:mask|seg|segmentation|gt)(?:[ _-]?\d+)?")
_IN_IMAGES = re.compile(r"(|.*/)(?:images?|imgs?)/")
_IN_MASKS = re.compile(r"(|.*/)(?:masks|segmentations|ground_?truth)/")


def list_folder(folder: Path) -> Catalog:
    """Every image at any depth, sorted by path. Links are followed, and each real folder is listed once."""
    files, real_root = Files(folder), folder.resolve()
    names: list[str] = []
    ignored: Counter[str] = Counter()
    seen: set[Path] = set()
    waiting = deque([("", real_root)])
    with progress(f"Listing {folder}", None, "file") as bar:
        while waiting:
            prefix, real = waiting.pop()
            if real in seen:
                ignored["links to a folder that is already listed"] += 1
                continue
            seen.add(real)
            subfolders = []
            try:
                with os.scandir(real) as entries:
                    for entry in entries:
                        if entry.name.startswith(".") or entry.name in SYSTEM_NAMES:
                            ignored[HIDDEN] += 1
                        elif _is_folder(entry):
                            subfolders.append((entry.name, entry.is_symlink()))
                        elif kind := _other_kind(entry):
                            ignored[kind] += 1
                        else:
                            names.append(prefix + entry.name)
                            if len(names) % 1000 == 0:
                                bar.update(1000)
                                limit_rows(len(names), folder)
            except OSError as error:
                if not prefix:
                    raise UserError(f"Cannot list {folder}: {error.strerror}.") from None
                log.warning("Cannot list %s: %s. Its images are left out.", folder / prefix, error.strerror)
                ignored["folders that cannot be listed"] += 1
            for name, is_link in sorted(subfolders):
                if not is_link:
                    waiting.append((f"{prefix}{name}/", real / name))
                elif (target := (real / name).resolve()) in (*real_root.parents, *real.parents):
                    ignored["links to a folder that is already listed"] += 1  # it would bring in the neighbours too
                else:  # links go last, so that a folder keeps its real name
                    waiting.appendleft((f"{prefix}{name}/", target))
    limit_rows(len(names), folder)
    names.sort()
    catalog = Catalog.of(files, names, str(folder), names=names)
    catalog.ignored = ignored
    return catalog


def without_masks(catalog: Catalog) -> Catalog:
    """A mask is named after an image beside it, or lies in `masks` beside `images`."""
    names = "\n".join(catalog.names).lower()
    if not any(word in names for word in _MASK_WORDS):  # most folders need no closer look
        return catalog
    stems = [name.lower().rpartition(".")[0] for name in catalog.names]
    known = set(stems)
    with_images = {found[1] for stem in stems if (found := _IN_IMAGES.match(stem))}

    def is_mask(stem: str) -> bool:
        named, placed = _MASK_NAME.fullmatch(stem), _IN_MASKS.match(stem)
        return bool((named and named[1] in known) or (placed and placed[1] in with_images))

    kept = catalog.take([row for row, stem in enumerate(stems) if not is_mask(stem)])
    kept.ignored = catalog.ignored + Counter({"masks": len(catalog) - len(kept)})
    return kept


def folder_name(path: str, level: int) -> str:
    """The folder at a level of a relative path, counted from 1. Empty if the file lies above it."""
    return "".join(path.split("/")[:-1][level - 1 : level])


def folders_to(path: str, level: int) -> str:
    """The path's folders down to that level, so that two sites' `camera 1` stay apart."""
    return "/".join(path.split("/")[:-1][:level])


def is_visible_folder(entry: os.DirEntry[str]) -> bool:
    return not entry.name.startswith(".") and entry.name not in SYSTEM_NAMES and _is_folder(entry)


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link to itself
        return False


def _other_kind(entry: os.DirEntry[str]) -> str:
    """What the entry is, if it is not an image. A broken link with an image's name counts, and gets an error row."""
    _, dot, suffix = entry.name.lower().rpartition(".")
    named = bool(dot) and suffix in IMAGE_SUFFIXES
    try:
        if not entry.is_file():
            return "" if named and not Path(entry).exists() else "broken links and special files"
        if named:
            return ""
        is_typed = dot and suffix.isalnum() and not suffix.isdigit() and len(suffix) <= 8
        if not (is_typed and suffix in _SIDECARS) and entry.name != "DICOMDIR":  # which only lists the scans
            with Path(entry).open("rb") as file:  # under another suffix, a TIFF header is a camera's raw file
                if (is_dicom if is_typed else looks_like_image)(file.read(HEADER_BYTES)):
                    return ""
        return f".{suffix} files" if is_typed else "files that are not images"
    except OSError:
        return "" if named else "broken links and special files"
