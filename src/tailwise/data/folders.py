"""Finding the images under a folder."""

import os
from collections import Counter, deque
from pathlib import Path

from tailwise.core.errors import UserError
from tailwise.core.progress import log, progress
from tailwise.data.catalog import Catalog
from tailwise.data.formats import HEADER_BYTES, IMAGE_SUFFIXES, looks_like_image
from tailwise.data.labels import clean_label
from tailwise.data.limits import limit_rows
from tailwise.data.origins import Files

HIDDEN = "hidden files and folders"
_SYSTEM_NAMES = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "Thumbs.db", "desktop.ini"}
_TRAINING_SPLITS = {"train", "training", "labeled", "labelled"}
_OTHER_SPLITS = {"test", "testing", "val", "valid", "validation", "pool", "unlabeled", "unlabelled"}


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
                        if entry.name.startswith(".") or entry.name in _SYSTEM_NAMES:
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


def list_class_folders(folder: Path) -> Catalog:
    """The label is the first folder on an image's path. Images beside the class folders are unlabeled."""
    catalog = list_folder(folder)
    tops = [name[: name.find("/") + 1] for name in catalog.names]
    labels = {top: clean_label(top[:-1]) for top in set(tops)}
    catalog.labels = [labels[top] for top in tops]
    lowered = {label.lower() for label in labels.values()}
    nested = any(name.count("/") > 1 for name in catalog.names)
    if nested and lowered & _TRAINING_SPLITS and lowered & _OTHER_SPLITS:
        inner = next(top for top, label in sorted(labels.items()) if label.lower() in _TRAINING_SPLITS)
        raise UserError(f"The folders in {folder} are parts of a data set, not classes. Give {folder / inner} instead.")
    with os.scandir(folder) as entries:
        for entry in entries:
            visible = not entry.name.startswith(".") and entry.name not in _SYSTEM_NAMES
            if visible and f"{entry.name}/" not in labels and _is_folder(entry) and not entry.is_symlink():
                log.warning("%s holds no images, so %r is not a class.", folder / entry.name, entry.name)
                catalog.ignored[f"class folder without images ({entry.name})"] += 1
    return catalog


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
        if dot and suffix.isalnum() and not suffix.isdigit() and len(suffix) <= 8:
            return f".{suffix} files"
        with Path(entry).open("rb") as file:  # DICOM files have no suffix, or end in a long number
            return "" if looks_like_image(file.read(HEADER_BYTES)) else "files that are not images"
    except OSError:
        return "" if named else "broken links and special files"
