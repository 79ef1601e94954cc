"""Which column of a table plays which role. Where that is in doubt, the user is asked."""

import posixpath
import shlex
from collections.abc import Sequence
from typing import NoReturn

from tailwise.core.errors import UserError
from tailwise.data.grids import SEVERAL, Grid
from tailwise.data.headings import HEADINGS, VAGUE_PATH_HEADINGS, is_image_name, numbered_header, plain
from tailwise.data.label_cells import ONLY_PREDICTED, PARTS, is_number, looks_one_hot
from tailwise.data.labels import some
from tailwise.data.reading import ReadOptions

_SAMPLE = 200  # rows that show what kind of text a column holds
_SCORE_HEADINGS = ("confidence", "conf", "probability")  # beside one of these, an unverified label is a model's
_VERIFIED_HEADINGS = ("humanverified", "verified", "validated", "reviewed", "checked")


class NoSuchColumn(UserError):
    """The table has no path, or no label."""


class Roles:
    """`places` has the column of each role that the table fills. A label may instead be `one_hot` columns."""

    def __init__(self, grid: Grid, options: ReadOptions, *, labeled: bool, has_images: bool = False) -> None:
        self.grid, self.named = grid, options.columns
        self.places: dict[str, int] = {}
        self.one_hot: list[int] = []
        self.notes: list[str] = []
        for role, heading in self.named.items():
            is_read = role in HEADINGS if labeled else role in ("path", "folder", "group")
            if is_read and heading and (at := grid.place(heading)) is not None:
                self.places[role] = at
        choices = {"path": self._known_path if has_images else self._path, "folder": self._folder, "group": self._group}
        if labeled:
            choices |= {"split": self._split, "status": self._status, "label": self._label}
        for role, choose in choices.items():
            if role not in self.places and self.named.get(role) != "" and (at := choose()) is not None:
                self.places[role] = at
        if "path" not in self.places and not has_images:
            self._ask_for("path")
        if labeled and "label" not in self.places and not self.one_hot and not options.level("label"):
            self._ask_for("label")
        for at in self.places.values():
            if SEVERAL in grid.columns[at]:
                raise UserError(
                    f"The column {self._name(at)!r} of {grid.source} holds several values in row "
                    f"{grid.lines[grid.columns[at].index(SEVERAL)]}. Each image takes one."
                )

    def cells(self, role: str) -> Sequence[str]:
        return self.grid.columns[self.places[role]] if role in self.places else [""] * len(self.grid)

    def headings(self) -> dict[str, str]:
        found = {role: self._name(self.places[role]) for role in HEADINGS if role in self.places}
        return found | ({"label": "+".join(map(self._name, self.one_hot))} if self.one_hot else {})

    def _path(self) -> int | None:
        if (at := self._known_path()) is not None:
            return at
        with_images = [at for at in self._unused() if self._holds_images(at)]
        if len(with_images) > 1:  # one may be of masks, named like their images
            self._ask_which("path", with_images)
        return next(iter(with_images or self._headed(VAGUE_PATH_HEADINGS)), None)

    def _known_path(self) -> int | None:
        known = [at for at in self._headed(HEADINGS["path"]) if SEVERAL not in self._sample(at)]
        return self._one_path([at for at in known if self._holds_images(at)] or known)

    def _one_path(self, places: list[int]) -> int | None:
        if not places or plain(self._name(places[0])) == "path":
            return next(iter(places), None)
        if not self._name_the_same_files(places):
            self._ask_which("path", places)

        def says_most(at: int) -> tuple[bool, int]:
            cell = next(iter(self._sample(at)), "")
            return "://" not in cell, cell.count("/") + cell.count("\\")

        return max(places, key=says_most)

    def _name_the_same_files(self, places: Sequence[int]) -> bool:
        for cells in zip(*(self.grid.columns[at][:_SAMPLE] for at in places), strict=True):
            names = [posixpath.basename(cell.strip().replace("\\", "/")) for cell in cells if cell.strip()]
            if len({posixpath.splitext(name)[0] if is_image_name(name) else name for name in names}) > 1:
                return False
        return True

    def _folder(self) -> int | None:
        """Beside a column of file names, `path` is the folder."""
        if "path" not in self.places:
            return None
        places = self._headed(("path", "filepath", "imagepath", *HEADINGS["folder"]))
        fitting = (at for at in places if not self._name_the_same_files([self.places["path"], at]))
        return next((at for at in fitting if not self._holds_images(at)), None)

    def _group(self) -> int | None:
        """One site or camera for all rows leaves nothing to hold out, so such a column is no group."""
        places = [at for at in self._headed(HEADINGS["group"]) if not self._holds_images(at)]
        places = [at for at in places if plain(self._name(at)) == "group" or len(self._values(at)) > 1]
        if len(places) > 1 and plain(self._name(places[0])) != "group":
            self._note_other("group", places)
        return next(iter(places), None)

    def _split(self) -> int | None:
        for at in self._headed(HEADINGS["split"]):
            if any(plain(value) in PARTS for value in self._values(at)):
                return at
            if plain(self._name(at)) == "split" and self._values(at):
                self.notes.append(
                    f"The `{self._name(at)}` column of {self.grid.source} says neither train, val nor test, so it is "
                    "ignored and every row is trained on. To hold rows out, write `test` in it."
                )
        return None

    def _status(self) -> int | None:
        for at in self._headed(HEADINGS["status"]):
            if any(plain(value) in ONLY_PREDICTED for value in self._values(at)):
                return at
        scores = [heading for heading in _SCORE_HEADINGS if self.grid.has(heading)]
        if scores and (verified := self._headed(_VERIFIED_HEADINGS)):
            return verified[0]
        if scores and not self.grid.has("unfamiliar") and not self.grid.has("error"):  # our own guesses are refused
            self.notes.append(
                f"{self.grid.source} has a `{scores[0]}` column. If its labels are a model's guesses, keep only those "
                "that a person has checked."
            )
        return None

    def _label(self) -> int | None:
        named = [self.grid.place(heading) for heading in self.named.get("label", "").split("+")]
        if len(named) > 1 and None not in named:
            self.one_hot = [at for at in named if at is not None]
            return None
        places = self._headed(HEADINGS["label"])
        places = places[:1] + [at for at in places[1:] if not self._same_classes(places[0], at)]
        if len(places) > 1 and plain(self._name(places[0])) != "label":
            self._ask_which("label", places)
        if len(places) > 1 and not self.grid.has("confidence"):
            self._note_other("label", places)
        if places:
            return places[0]
        others = self._unused()
        if list(self.grid.header) == numbered_header(len(self.grid.header)) and len(others) == 1:
            return others[0]
        self.one_hot = looks_one_hot(self.grid, others)
        return None

    def _same_classes(self, first: int, second: int) -> bool:
        """Whether one column repeats the other, or numbers its names."""
        pairs = set(zip(self.grid.columns[first], self.grid.columns[second], strict=True))
        is_one_to_one = len(pairs) == len({one for one, _ in pairs}) == len({other for _, other in pairs})
        has_numbers = any(all(map(is_number, self._values(at))) for at in (first, second))
        return all(one == other for one, other in pairs) or (is_one_to_one and has_numbers)

    def _headed(self, headings: Sequence[str]) -> list[int]:
        """The unused columns with these headings, in that order. Empty ones count only if all are."""
        unused = [(plain(self.grid.header[at]), at) for at in self._unused()]
        places = [at for heading in headings for found, at in unused if found == heading]
        if places and [found for found, _ in unused].count(plain(self._name(places[0]))) > 1:
            raise UserError(f"{self.grid.source} has two columns named {self._name(places[0])!r}. Rename one.")
        is_exact = places and plain(self._name(places[0])) == "label"  # one that is still to be filled in
        return [at for at in places if self._sample(at) or (is_exact and at == places[0])] or places[:1]

    def _unused(self) -> list[int]:
        return [at for at, heading in enumerate(self.grid.header) if heading and at not in self.places.values()]

    def _name(self, at: int) -> str:
        return self.grid.header[at].strip()

    def _sample(self, at: int) -> list[str]:
        filled = filter(str.strip, self.grid.columns[at])
        return [cell for _, cell in zip(range(_SAMPLE), filled, strict=False)]

    def _values(self, at: int) -> set[str]:
        return {cell.strip() for cell in set(self.grid.columns[at])} - {""}

    def _holds_images(self, at: int) -> bool:
        sample = self._sample(at)
        return 2 * sum(map(is_image_name, sample)) > len(sample)

    def _option(self, **roles: str) -> str:
        pairs = (f"{role}={heading}" for role, heading in (dict(self.named) | roles).items())
        return f"--columns {shlex.quote(','.join(pairs))}"

    def _note_other(self, role: str, places: Sequence[int]) -> None:
        first, second = map(self._name, places[:2])
        self.notes.append(
            f"The {role} in {self.grid.source} is `{first}`. If it should be `{second}`, add "
            f"{self._option(**{role: second})}."
        )

    def _ask_which(self, role: str, places: Sequence[int]) -> NoReturn:
        if self.named.get(role):
            self._ask_for(role)
        lines = [
            f"  {self._option(**{role: self._name(at)})}   (such as {self._sample(at)[0][:40]!r})" for at in places
        ]
        raise UserError("\n".join([f"Several columns of {self.grid.source} could be the {role}. Add one of:", *lines]))

    def _ask_for(self, role: str) -> NoReturn:
        seen = some([repr(cell[:40]) for cell in self.grid.header if cell], 20)
        if self.named.get(role):
            raise UserError(f"{self.grid.source} has no column {self.named[role]!r}. Its header has {seen}.")
        others = self._unused()
        example = {name: self._name(self.places[name]) if name in self.places else "HEADING" for name in ("path", role)}
        example[role] = self._name(others[0]) if len(others) == 1 else "HEADING"
        is_numbered = list(self.grid.header) == numbered_header(len(self.grid.header))
        found = "It has no header, so its columns are numbered:" if is_numbered else "Its header has"
        raise NoSuchColumn(
            f"{self.grid.source} has no `{role}` column. {found} {seen}. "
            f"Name the columns, as in {self._option(**example)}."
        )
