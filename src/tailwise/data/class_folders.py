"""Labels from the names of folders."""

import os
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from tailwise.core.outputs import hidden_beside
from tailwise.core.progress import log
from tailwise.data.catalog import Catalog
from tailwise.data.folders import folder_name, folders_to, is_visible_folder
from tailwise.data.headings import plain
from tailwise.data.label_cells import HELD_OUT, PARTS, TRAIN, each_distinct
from tailwise.data.labels import clean_label, means_unlabeled, some
from tailwise.data.reading import Reading, ReadOptions

# As `plain` spells them: Station A, cam03, Site_North, 2024-05-01.
_SITE = re.compile(
    r"(station|site|camera|deployment|location|patient|subject|transect).+"
    r"|(cam|ct|plot|trap|loc|lot|batch|day|session|card)(\d+\w?|[a-z])|20\d\d[01]\d[0-3]\d"
)
_NUMBERED = re.compile(r".*\d.*")


def label_by_folder(catalog: Catalog, folder: Path, options: ReadOptions) -> None:
    """Fill in the labels of a folder's images. Those above the class folders stay unlabeled."""
    places = [name[: name.rfind("/") + 1] for name in catalog.names]
    paths = {tuple(place.split("/")[:-1]) for place in set(places)}
    reading = Reading(str(folder), str(folder))
    level = options.level("label")
    if level is None or level > max(map(len, paths), default=0):  # the option is then meant for another input
        level = _class_level(paths, reading)
    group_level = options.level("group") or (1 if level > 1 and options.columns.get("group") != "" else None)
    if group_level and len({path[:group_level] for path in paths}) > 1:
        reading.group_level, catalog.groups = group_level, each_distinct(lambda at: folders_to(at, group_level), places)
    names = {clean_label(path[level - 1]) for path in paths if len(path) >= level}
    if pooled := sorted(filter(means_unlabeled, names)):
        reading.notes.append(f"In {folder}, the images in {some(pooled)} have no label, and join the pool.")

    def label_of(place: str) -> str:
        name = clean_label(folder_name(place, level))
        return "" if name in pooled or means_unlabeled(folder_name(place, 1)) else name

    catalog.labels, reading.folder_level = each_distinct(label_of, places), level
    if _are_parts(path[level] for path in paths if len(path) > level):  # fox/train and fox/test
        catalog.held_out = each_distinct(lambda at: PARTS.get(plain(folder_name(at, level + 1))) == HELD_OUT, places)
    if hidden_beside(folder.resolve()).is_file():
        reading.notes.append(f"`tailwise predict` sorted {folder}. Its classes are guesses until a person checks them.")
    catalog.readings = [reading]
    _warn_of_empty(catalog, folder, {path[0] for path in paths if path}, level)


def _class_level(paths: set[tuple[str, ...]], reading: Reading) -> int:
    """The first, unless it names sites and the classes recur below them."""
    tops = {path[0] for path in paths if path and not means_unlabeled(path[0])}
    are_sites = len(tops) > 1 and all(_SITE.fullmatch(plain(name)) for name in tops)
    for level in range(2, max(map(len, paths), default=0) + 1):
        under = Counter(name for _, name in {(path[0], path[level - 1]) for path in paths if len(path) >= level})
        is_numbered = all(_NUMBERED.fullmatch(name) for name in under)  # cards, dates and bursts
        if len(under) < 2 or _are_parts(under) or all(_SITE.fullmatch(plain(name)) for name in under):
            continue
        recur = 2 * sum(count for count in under.values() if count > 1) >= under.total()
        is_last = all(len(path) <= level for path in paths)
        if is_numbered and not (is_last and (are_sites or all(map(_NUMBERED.fullmatch, tops)))):
            continue
        if are_sites and recur:
            return level
        if are_sites or recur or len(tops) == 1:
            reading.notes.append(
                f"The classes are the top folders of {reading.source} ({some(sorted(tops), 3)}). If those are sites or "
                f"batches, and {some(sorted(under), 3)} the classes, add --columns label=folder:{level}. "
                "--columns label=folder:1 confirms the top folders."
            )
            break
    return 1


def _are_parts(names: Iterable[str]) -> bool:
    parts = {PARTS.get(plain(name)) for name in names}
    return parts == {TRAIN, HELD_OUT}


def _warn_of_empty(catalog: Catalog, folder: Path, filled: set[str], level: int) -> None:
    with os.scandir(folder) as entries:
        for entry in entries if level == 1 else ():
            if entry.name not in filled and is_visible_folder(entry) and not entry.is_symlink():
                log.warning("%s holds no images, so %r is not a class.", folder / entry.name, entry.name)
                catalog.ignored[f"class folder without images ({entry.name})"] += 1
