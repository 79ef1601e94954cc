"""What each screen is sent."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tailwise.core.errors import UserError
from tailwise.labeling.auditing import AuditSample, audit_figures
from tailwise.labeling.book import NO_CLASS, Labeling, audit_path
from tailwise.labeling.browsing import BrowseFilter
from tailwise.labeling.guesses import Guesses
from tailwise.labeling.pages import PAGE_SIZE, Pages
from tailwise.labeling.workbench import Workbench

Json = dict[str, Any]
WORTH_OFFERING = 0.03  # the chance from which the second guess is shown
FOLDERS_OFFERED = 1000  # to pick from; any other can be typed


def status(bench: Workbench) -> Json:
    labeling, outlook, run = bench.book.now, bench.outlook, bench.run
    waiting = np.zeros(len(labeling.classes), int)
    if outlook and outlook.guesses:
        guessed = outlook.guesses.choice(labeling)[outlook.offered & labeling.untouched]
        waiting = np.bincount(guessed[guessed != NO_CLASS], minlength=len(waiting))
    right, tested = _recalls(bench, labeling)
    return {
        "table": bench.book.path.name,
        "images": len(bench.collection),
        "read": bench.embeddings.done,
        "unreadable": len(bench.embeddings.errors),
        "labeled": int(labeling.counts.sum()),
        "revision": labeling.revision,
        "refits": bench.refits,
        "learning": bench.learning,
        "classes": [
            {
                "name": name,
                "labels": int(labeling.counts[number]),
                "waiting": int(waiting[number]),
                "recall": float(right[number] / tested[number]) if tested[number] else None,
                "tested": round(float(tested[number])),
            }
            for number, name in enumerate(labeling.classes)
        ],
        "run": run and {"folder": run.folder.name, "read": run.done},
        "fit": bench.fit and bench.fit.progress(),
        "problem": bench.problem,
    }


def _recalls(bench: Workbench, labeling: Labeling) -> tuple[np.ndarray, np.ndarray]:
    """Right and tested images by class: plain samples that were held out, and audited images with no other label."""
    right, tested = np.zeros((2, len(labeling.classes)))
    if check := bench.check:
        images, hits = np.array(list(check.measured), int), np.array(list(check.measured.values()), bool)
        valid = check.unchanged(images, labeling)
        np.add.at(tested, labeling.labels[images[valid]], 1)
        np.add.at(right, labeling.labels[images[valid]], hits[valid])
    outlook = bench.outlook
    if labeling.audit and outlook and outlook.guesses and (population := bench.population):
        unseen, hits = AuditSample.of(labeling, population).unseen_by(outlook.guesses, labeling, outlook.distinct)
        for number, (recall, size) in unseen.recalls(hits).items():
            right[number] += recall * size
            tested[number] += size
    return right, tested


def tiles(bench: Workbench, labeling: Labeling, images: Iterable[int], guesses: Guesses | None = None) -> list[Json]:
    names, shown = [*labeling.classes, ""], np.array(list(images), int)
    found = [
        {"id": image, "name": bench.collection.catalog.names[image], "label": labeling.label_of(image)}
        | {"how": labeling.how_of(image), "error": bench.embeddings.errors.get(image, "")}
        for image in shown.tolist()
    ]
    if guesses:
        choices = zip(guesses.choice(labeling, 0, shown), guesses.choice(labeling, 1, shown), strict=True)
        for tile, image, (first, second) in zip(found, shown, choices, strict=True):
            chances = guesses.top.likelihoods[image]
            tile["guess"], tile["confidence"] = names[first], float(chances[0])
            tile["other"] = names[second] if chances[1] > WORTH_OFFERING and second != first else ""
            tile["unfamiliar"] = bool(guesses.outlier_scores[image] > 1)
    return found


def label_screen(bench: Workbench, view: str, name: str, image: int, passed: Sequence[int]) -> Json:
    labeling, outlook = bench.book.now, bench.outlook
    if outlook is None:
        return {"tiles": [], "waiting": True}
    pages = Pages(outlook, labeling, passed)
    views = {
        "useful": pages.useful,
        "groups": pages.groups,
        "surest": lambda: pages.guessed_as(name, surest_first=True),
        "least-sure": lambda: pages.guessed_as(name, surest_first=False),
        "like": lambda: pages.like(image),
    }
    if view not in views:
        raise UserError(f"There is no view {view!r}.")
    page = views[view]()
    found = tiles(bench, labeling, page.images, outlook.guesses if page.groups is None else None)
    if page.groups is not None:
        found = [tile | {"group": group} for tile, group in zip(found, page.groups.tolist(), strict=True)]
    return {"tiles": found, "waiting": not found and (bench.learning or not bench.population)}


def fix_screen(bench: Workbench, passed: Sequence[int]) -> Json:
    labeling, check = bench.book.now, bench.check
    bench.want_check()
    if check is None:
        return {"tiles": [], "total": 0, "waiting": True}
    seen = set(passed)
    images = [image for image in check.unsettled(labeling) if image not in seen]
    found, names = tiles(bench, labeling, images[:PAGE_SIZE]), [*labeling.classes, ""]
    for tile, looks_like in zip(found, labeling.numbers_of(check.suspects[tile["id"]] for tile in found), strict=True):
        tile["other"] = names[looks_like]
    stale = check.labeling.revision < labeling.revision or not bench.embeddings.complete
    return {"tiles": found, "total": len(images), "waiting": stale and not found}


def audit_screen(bench: Workbench, model: str, *, figures_only: bool) -> Json:
    """Its tiles say nothing of an image's label, guess or name, as people tend to agree with what they are shown."""
    labeling, outlook, population, guesses = bench.book.now, bench.outlook, bench.population, bench.guesses(model)
    if not (outlook and population and guesses):
        return {"tiles": [], "needs": "labels" if population else "reading", "waiting": True}
    current = population.gave(labeling.audit)
    blank = list(dict.fromkeys(row.image for row in labeling.audit if current and not row.label))
    return {
        "tiles": [{"id": image, "label": ""} for image in blank[: 0 if figures_only else PAGE_SIZE]],
        "table": audit_path(bench.book.path).name,
        "drawn": len(labeling.audit) * current,
        "left": len(blank),
        "outdated": not current,
        "figures": audit_figures(labeling, population, guesses, outlook.distinct),
    }


def browse_screen(bench: Workbench, wanted: BrowseFilter, model: str, start: int) -> Json:
    labeling, guesses = bench.book.now, bench.guesses(model)
    images = wanted.matches(labeling, guesses, bench.folders, list(bench.embeddings.errors))
    start = max(0, min(start, (len(images) - 1) // PAGE_SIZE * PAGE_SIZE))
    return {
        "tiles": tiles(bench, labeling, images[start : start + PAGE_SIZE], guesses),
        "total": len(images),
        "start": start,
        "folders": sorted(filter(None, bench.folders.names))[:FOLDERS_OFFERED],
    }
