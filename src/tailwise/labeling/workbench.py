"""One sitting at the page: its labels, and the work that goes on behind it."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tailwise.core.errors import UserError
from tailwise.core.progress import log
from tailwise.labeling.auditing import Population
from tailwise.labeling.book import LabelBook
from tailwise.labeling.browsing import Folders
from tailwise.labeling.checks import LabelCheck
from tailwise.labeling.embeddings import FIRST_BATCH, Embeddings, reading_order
from tailwise.labeling.full_fit import FullFit, free_run_folder
from tailwise.labeling.guesses import Guesses, guesses_of_run
from tailwise.labeling.outlook import Outlook, refit
from tailwise.runs.saved import SavedRun, open_run
from tailwise.sources.embed import Embedder

GROWTH = 1.25  # of the embedded images, from one refit that they cause to the next
CHECK_REST = 3.0  # times its own duration: cross-validation takes five fits, and must leave the cores to the pages
_TICK = 0.05  # seconds between looks for work


@dataclass(frozen=True)
class RunProgress:
    folder: Path
    done: int = 0
    guesses: Guesses | None = None


class _News(NamedTuple):
    """A change in any of these calls for a refit."""

    revision: int
    embedded: int  # a stage
    run: tuple[Path, int] | None


class Workbench:
    """Each thread replaces one attribute, whole, so requests read them without a lock."""

    def __init__(self, book: LabelBook, embedder: Embedder, fit_arguments: Sequence[str]) -> None:
        self.book, self.collection, self.embedder = book, book.collection, embedder
        self.embeddings = Embeddings(len(self.collection), embedder.encoder.width, bool(embedder.encoder.middle))
        self.outlook: Outlook | None = None
        self.refits = 0
        self._fitted: _News | None = None
        self.check: LabelCheck | None = None
        self.run: RunProgress | None = None
        self.fit: FullFit | None = None
        self.problem = ""  # why some of the work has stopped
        self._fit_arguments, self._order = fit_arguments, reading_order(book.now.labels)
        self._closed, self._check_wanted, self._fit_lock = threading.Event(), threading.Event(), threading.Lock()
        self._threads: list[threading.Thread] = []

    def start(self) -> None:
        for work in (self._embed, self._keep_refitting, self._keep_checking):
            self._spawn(work)

    def close(self) -> None:
        self._closed.set()
        if self.fit:
            self.fit.stop()
        for thread in self._threads:
            thread.join()

    @cached_property
    def folders(self) -> Folders:
        return Folders.of(self.collection)

    @cached_property
    def _population(self) -> Population:
        return Population.of(self.embeddings, self.collection.pool_size)

    @property
    def population(self) -> Population | None:
        """Once the head has seen every image."""
        return self._population if self._fitted and self._fitted.embedded == len(self.collection) else None

    @property
    def learning(self) -> bool:
        return self._news() != self._fitted

    @property
    def run_guesses(self) -> Guesses | None:
        """Once the run has seen every image."""
        run = self.run
        return run.guesses if run and run.done == len(self.collection) else None

    def guesses(self, model: str) -> Guesses | None:
        """Of the "run", if there is one, or of the "head"."""
        return (self.run_guesses if model == "run" else None) or (self.outlook.guesses if self.outlook else None)

    def want_check(self) -> None:
        self._check_wanted.set()

    def use_run(self, run: SavedRun) -> None:
        self.run = RunProgress(run.path)
        self._spawn(lambda: self._score(run))

    def start_fit(self) -> None:
        with self._fit_lock:
            if self.fit and self.fit.state == "running":
                raise UserError("The full fit is running already.")
            if np.count_nonzero(self.book.now.counts) < 2:
                raise UserError("Label images of two classes or more first.")
            self.fit = FullFit(self._fit_arguments, free_run_folder(self.book.path), self._after_fit)

    def _after_fit(self, folder: Path) -> None:
        def adopt() -> None:
            self.use_run(open_run(folder, self.embedder.device))
            self.book.remember_run(folder)

        self._spawn(adopt)

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # the labels are safe, and the page must say why the work did not get done
            self.problem = str(error) or type(error).__name__
            log.error("%s", self.problem, exc_info=not isinstance(error, UserError))

    def _spawn(self, work: Callable[[], None]) -> None:
        thread = threading.Thread(target=self._reporting()(work), daemon=True)
        thread.start()
        self._threads.append(thread)

    def _embed(self) -> None:
        for _ in self.embeddings.fill(self.embedder, self.collection.catalog, self._order):
            if self._closed.is_set():
                return

    def _score(self, run: SavedRun) -> None:
        for done, guesses in guesses_of_run(run, self.collection.catalog, self._order):
            if self._closed.is_set() or (self.run and self.run.folder != run.path):
                return
            self.run = RunProgress(run.path, done, guesses)

    def _stage(self, done: int) -> int:
        """Rises by one whenever a count of images has grown enough to be worth a refit."""
        if done == len(self.collection):
            return done  # above every other stage
        return 0 if done < FIRST_BATCH else 1 + int(np.log(done / FIRST_BATCH) / np.log(GROWTH))

    def _news(self) -> _News:
        run = self.run
        return _News(
            self.book.now.revision,
            self._stage(self.embeddings.done),
            (run.folder, self._stage(run.done)) if run else None,
        )

    def _keep_refitting(self) -> None:
        while not self._closed.wait(_TICK):
            if (news := self._news()) != self._fitted and news.embedded and self.embeddings.ready.any():
                lent = self.run.guesses if self.run else None
                with self._reporting():  # the next change tries again
                    self.outlook = refit(self.book.now, self.embeddings, self.collection, lent, self.outlook)
                self._fitted, self.refits = news, self.refits + 1

    def _keep_checking(self) -> None:
        """Labels that can measure the head are checked after every change, and others only for the Fix screen."""
        checked, measurable, rest_until = None, self.collection.iid.any(), 0.0
        while not self._closed.wait(_TICK):
            news = self._news()._replace(run=None)
            due = self._check_wanted.is_set() or (measurable and time.monotonic() > rest_until)
            if due and news != checked and news.embedded:
                started = time.monotonic()
                with self._reporting():
                    self.check = LabelCheck.of(self.book, self.embeddings)
                checked = news
                rest_until = time.monotonic() + CHECK_REST * (time.monotonic() - started)
            self._check_wanted.clear()
