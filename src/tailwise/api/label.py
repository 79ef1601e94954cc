"""`tailwise.label`: the labeling page."""

import os
import threading
import webbrowser
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout

from tailwise.core.devices import pick_device
from tailwise.core.errors import UserError
from tailwise.core.files import existing, user_path
from tailwise.core.outputs import hidden_beside
from tailwise.core.progress import log, show_messages
from tailwise.data.catalog import Catalog
from tailwise.data.job import list_job
from tailwise.data.labels import require_sound_labels
from tailwise.data.listing import list_images
from tailwise.data.reading import ColumnNames, ImageFolder, Inputs, announce, with_options
from tailwise.data.sheets import claim_table
from tailwise.labeling.book import LabelBook, is_page_table
from tailwise.labeling.embeddings import load_embedder
from tailwise.labeling.server import PageServer, listen
from tailwise.labeling.workbench import Workbench
from tailwise.runs.saved import open_run

Paths = str | Path | Sequence[str | Path]


class LabelPage:
    """A page that is being served. As a context manager it closes at the end of the block.

    Attributes:
        address: What to open in a browser on this machine. It holds the token, so keep it to yourself.
    """

    def __init__(self, address: str, resources: ExitStack) -> None:
        self.address, self._resources, self._closed = address, resources, threading.Event()

    def wait(self) -> None:
        """Serve until Ctrl-C, and then close."""
        with self, suppress(KeyboardInterrupt):
            while not self._closed.wait(0.5):  # on Windows, Ctrl-C does not end a wait with no limit
                pass

    def close(self) -> None:
        """Stop serving, and stop a full fit. The labels are on disk already."""
        self._resources.close()
        self._closed.set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def label(
    pool: Paths,
    labeled: Paths = (),
    *,
    out: str | Path,
    run: str | Path | None = None,
    port: int = 0,
    no_browser: bool = False,
    images: ImageFolder = None,
    columns: ColumnNames = None,
    model: str | Path | None = None,
    img_size: int | None = None,
    channels: Sequence[int] | None = None,
    device: str = "auto",
    force: bool = False,
    wait: bool = True,
) -> LabelPage:
    """Serve a page on this machine for labeling the pool in bulk, and print its address.

    Args:
        pool: A folder or table of images, or a list of these.
        labeled: Class folders or label tables to start from. They are never changed.
        out: The CSV file that takes the labels. If the page wrote it before, the work carries on.
        run: A fitted run, whose classes and predictions the page starts from.
        port: Of 127.0.0.1; 0 takes any that is free.
        no_browser: Only print the address.
        images: Where a table's images are, if not under its own folder.
        columns: A table's heading for each role, such as `{"path": "File"}`.
        model: A timm name or a weights file, in place of DINOv2 small.
        img_size: The side, in pixels, that images are resized to for it.
        channels: Up to three channels of multi-channel images, counted from 1.
        device: "auto", "cpu", "mps", "cuda" or "cuda:N".
        force: Replace a file at `out` that the page did not write.
        wait: Serve until interrupted. Otherwise return at once, and serve until the page is closed.
    """
    show_messages()
    table = user_path(out).resolve()  # each save replaces the file, and would replace a link to it
    pools, sources = _existing(pool), _existing(labeled)
    resumed = is_page_table(table)
    sources = [path for path in sources if not (resumed and path.samefile(table))]
    _claim(table, pools + sources, may_replace=resumed or force)
    inputs = with_options(sources, images, columns)
    options = {
        "--images": inputs.options.images,
        "--columns": ",".join(map("=".join, inputs.options.columns.items())),
        "--model": model,
        "--img-size": img_size,
        "--channels": ",".join(map(str, channels or ())),
        "--device": device,
    }
    fit_arguments = [str(path.absolute()) for path in (*sources, table)]
    fit_arguments += [f"--unlabeled={path.absolute()}" for path in pools]
    fit_arguments += [f"{name}={value}" for name, value in options.items() if value]
    with ExitStack() as resources:
        _lock(table, resources)
        listening, chosen = resources.enter_context(listen(port)), pick_device(device)
        saved = None if run is None else open_run(existing(run), chosen)
        unlabeled, given = _listed(pools[0] if len(pools) == 1 else pools, inputs)
        embedder = load_embedder(unlabeled if len(unlabeled) else given, chosen, model, img_size, channels)
        book = LabelBook(table, unlabeled, given, afresh=not resumed)
        if saved:
            book.add_classes_of_run(saved.predictor.classes)
        elif book.notes.run and (earlier := table.with_name(book.notes.run)).is_dir():
            try:
                saved = open_run(earlier, chosen)
            except UserError as error:
                log.warning("Going on without the last full fit. %s", error)
        bench = Workbench(book, embedder, fit_arguments)
        resources.callback(bench.close)
        bench.start()
        if saved:
            bench.use_run(saved)
        server = PageServer(bench, listening)
        resources.callback(server.close)
        page = LabelPage(server.address, resources.pop_all())
    print(page.address, flush=True)
    log.info("Open that address to label. Each label is saved to %s at once.%s", out, " Ctrl-C stops." * wait)
    if not no_browser:  # a text-mode browser would not return
        threading.Thread(target=webbrowser.open, args=(server.one_time_address(),), daemon=True).start()
    if wait:
        page.wait()
    return page


def _existing(given: Paths) -> list[Path]:
    items = [given] if isinstance(given, str | os.PathLike) or not isinstance(given, Sequence) else given
    if not all(isinstance(item, str | os.PathLike) for item in items):
        raise UserError("The page takes paths of folders or tables, as its own table must point to files.")
    return [existing(item) for item in items]


def _claim(table: Path, inputs: list[Path], *, may_replace: bool) -> None:
    claim_table(table, "label", map(str, inputs), force=True)
    if table.suffix.lower() != ".csv":
        raise UserError(f"The table is written as CSV. Name it {table.with_suffix('.csv').name}.")
    if table.exists() and table.stat().st_size and not may_replace:
        raise UserError(
            f"{table.name} exists, and is no table of `tailwise label`. To start from its labels, give it after the "
            "pool, and another name as --out. To replace it, add --force (in Python, force=True)."
        )


def _listed(pool: Paths, labeled: Inputs) -> tuple[Catalog, Catalog]:
    """As `fit` reads them, but that the images which it would hold out stay among the labeled ones, marked."""
    if not labeled.sources:
        return list_images(Inputs(pool, labeled.options)), Catalog()
    job = list_job(labeled, pool)
    announce(job.readings)
    job.labeled.held_out = [False] * len(job.labeled)
    given = Catalog.concat([job.labeled, job.val or Catalog()])
    require_sound_labels(given)
    return job.pool, given


def _lock(table: Path, resources: ExitStack) -> None:
    try:
        resources.enter_context(FileLock(hidden_beside(table, "-lock"), timeout=0, thread_local=False))
    except Timeout:
        raise UserError(f"Another `tailwise label` is writing {table.name}. Use its page, or stop it.") from None
