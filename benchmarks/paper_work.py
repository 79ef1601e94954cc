"""The folder that the paper's runs work in: what is done, and what travels to a GPU machine and back."""

import shutil
import tempfile
from pathlib import Path

import paper_record
import parcels
import pyarrow as pa
import pyarrow.parquet as pq
import torch

from tailwise.bench.cells import parse_cell
from tailwise.bench.corpus import digest_rows
from tailwise.bench.protocol import RunSpec, make_protocol
from tailwise.bench.results import Result
from tailwise.core.files import atomic_path, read_json, write_json
from tailwise.core.run_files import CHECKPOINT, FAILURE, METRICS, RECORD, SPLIT, TEST_FEATURES
from tailwise.data.decode import UNREADABLE, content_keys

TOY = {
    "model": "wrn-10-1",
    "steps": 60,
    "overrides": ["train.labeled_batch=8", "train.pool_batch=8", "bench.evaluations=1"],
}
TRAVELLING = (CHECKPOINT, METRICS, FAILURE, SPLIT, TEST_FEATURES, RECORD)  # no finished model: there is little room


class WorkFolder:
    """A toy has one of its own, and leaves the project's results and docs alone."""

    def __init__(self, path, toy):
        self.path, self.toy = path / "toy" if toy else path, toy
        self.path.mkdir(parents=True, exist_ok=True)
        self.runs, self.images, self.inbox = (self.path / name for name in ("runs", "images", "inbox"))
        protocol = make_protocol(recipe="published", **TOY if toy else {})
        self.specs = [
            RunSpec(protocol, parse_cell(cell), method, paper_record.SEED) for cell, method in paper_record.LIST
        ]

    def machines(self):
        """For each kind of machine, how its tests ended and what two streams gained."""
        return _read(self.path / "machines.json", {})

    def note(self, machines):
        known = self.machines()
        write_json(
            self.path / "machines.json", known | {name: known.get(name, {}) | machines[name] for name in machines}
        )

    def record(self):
        """Add the finished runs to the results, and return those."""
        path = self.path / "results.json" if self.toy else paper_record.RESULTS
        results = _read(path, {"version": 1, "runs": {}, "machines": {}})
        results["machines"] |= self.machines()
        for spec in self.specs:
            folder = self.runs / spec.path
            if progress(folder)[0]:
                row = paper_record.row_of(Result(folder, read_json(folder / RECORD)))
                results["runs"].setdefault(paper_record.key_of(spec.cell, spec.method), row)
        write_json(path, results)
        if not self.toy:
            paper_record.write_page(results)
        return results

    def waiting(self):
        done = self.record()["runs"]
        return [spec for spec in self.specs if paper_record.key_of(spec.cell, spec.method) not in done]

    def files(self, unfinished):
        """Those of the finished runs and of the given ones, and the notes."""
        kept = [spec for spec in self.specs if spec in unfinished or progress(self.runs / spec.path)[0]]
        paths = [self.path / "machines.json", *(self.runs / spec.path / name for spec in kept for name in TRAVELLING)]
        return [path for path in paths if path.exists()]

    def receive(self, folder):
        """Take in what was sent. Of two copies of a run the further one stays, so an old parcel undoes nothing."""
        with tempfile.TemporaryDirectory(dir=self.path) as name:
            sent = Path(name)
            parcels.unpack(folder, sent)
            self.note(_read(sent / "machines.json", {}))
            if (sent / "images").exists():
                shutil.copytree(sent / "images", self.images, dirs_exist_ok=True)
            for spec in self.specs:
                theirs, ours = sent / "runs" / spec.path, self.runs / spec.path
                if progress(theirs) > progress(ours):
                    ours.mkdir(parents=True, exist_ok=True)
                    for file in filter(Path.exists, map(theirs.joinpath, TRAVELLING)):  # the record goes last
                        file.replace(ours / file.name)
                    if progress(ours)[0]:
                        (ours / CHECKPOINT).unlink(missing_ok=True)

    def write_images(self, runner, specs):
        """The whole set, less the images that these runs never read. Its digest and its splits stay the same."""
        corpus, dataset = runner.corpus(specs[0]), specs[0].cell.dataset
        wanted = set(digest_rows(len(corpus.train))).union(*(_training_rows(runner, spec) for spec in specs))
        self.images.mkdir(exist_ok=True)
        for part, catalog, rows in (("train", corpus.train, wanted), ("test", corpus.test, range(len(corpus.test)))):
            images = [{"bytes": catalog.read(row) if row in rows else b""} for row in range(len(catalog))]
            with atomic_path(self.images / f"{dataset}-{part}.parquet") as partial:
                pq.write_table(pa.table({"image": images, "label": catalog.labels}), partial, use_dictionary=False)
        return sorted(self.images.glob("*.parquet"))


def has_images(runner, spec):
    return UNREADABLE not in content_keys(runner.corpus(spec).train.take(sorted(_training_rows(runner, spec))))


def progress(folder):
    """Whether the run is finished, and if not, the steps that its checkpoint holds."""
    if _read(folder / RECORD, {}).get("finished"):
        return True, 0
    if not (folder / CHECKPOINT).exists():
        return False, 0
    *_, steps_taken = torch.load(folder / CHECKPOINT, weights_only=True)["position"]
    return False, steps_taken


def _training_rows(runner, spec):
    rows = runner.cut(spec).rows
    return [*rows["labeled"].tolist(), *rows["pool"].tolist()]


def _read(path, default):
    return read_json(path) if path.exists() else default
