"""Repeat four runs of the ACR paper's tables on a GPU, in pieces of nine minutes. It needs no install, only pytest.

python benchmarks/paper_tables.py                      # repeat it until the list is done
python benchmarks/paper_tables.py --toy --device cpu   # a trial, which records nothing

For a GPU machine with no network, or one that keeps nothing:

python benchmarks/paper_tables.py pack --data FOLDER   # here: images and checkpoints, into paper-parcels/1, 2, ...
python benchmarks/paper_tables.py --out RETURN         # there, with each parcel in turn
python benchmarks/paper_tables.py collect RETURN       # here

Results go to benchmarks/paper_runs.json, and from there to the table in docs/benchmarks.md.
"""

import argparse
import itertools
import math
import sys
import time
from pathlib import Path

STARTED = time.monotonic()  # the imports count towards the limit
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "src"))

import paper_record  # noqa: E402
import parcels  # noqa: E402
import torch  # noqa: E402
from paper_piece import Piece  # noqa: E402
from paper_work import WorkFolder, has_images, progress  # noqa: E402

from tailwise.bench.runner import Runner, Workplace  # noqa: E402
from tailwise.core.errors import TrainingError, UserError  # noqa: E402
from tailwise.core.progress import show_messages  # noqa: E402
from tailwise.core.settings import parse_duration  # noqa: E402


def parse(arguments):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("action", nargs="?", choices=("run", "pack", "collect"), default="run")
    parser.add_argument("returned", nargs="?", type=Path, help="for collect: the folder that --out filled")
    parser.add_argument(
        "--data", type=Path, help="CIFAR-10, as `bench run` takes it. Default: the parcels', or download"
    )
    parser.add_argument("--out", type=Path, help="a folder for what goes back, in files of 14 MiB at most")
    parser.add_argument("--time-limit", default="9m", help="of this piece; saving takes some seconds more")
    parser.add_argument("--budget", help="the GPU time that is left, such as 25m; the first run is made to end in it")
    parser.add_argument("--streams", choices=("auto", "1", "2"), default="auto", help="runs at once, or in a pack")
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    parser.add_argument("--skip-tests", action="store_true")
    parser.add_argument("--toy", action="store_true", help="a tiny network for 60 steps; give it to every action")
    parser.add_argument("--work", type=Path, default=paper_record.ROOT / "paper-runs")
    parser.add_argument("--parcels", type=Path, default=paper_record.ROOT / "paper-parcels")
    options = parser.parse_args(arguments)
    if (options.action == "collect") != bool(options.returned):
        parser.error("collect takes one folder, and the other actions take none")
    return options


def run(work, options, started):
    seconds, budget = parse_duration(options.time_limit), parse_duration(options.budget) if options.budget else math.inf
    if options.device == "cpu" and not options.toy:
        raise UserError("A run takes about a week on a processor. Add --toy to try the command.")
    if options.device == "cuda" and not torch.cuda.is_available():
        raise UserError("PyTorch finds no CUDA device here. To try the command, add --toy --device cpu.")
    device = torch.device(options.device)
    parcels.keep(options.parcels, work.inbox)
    if missing := parcels.missing_parcels(work.inbox):
        print(f"Stored what came. Run this again on this machine with parcel {' and '.join(map(str, missing))}.")
        return
    if parcels.volumes_under(work.inbox):
        work.receive(work.inbox)
    data = options.data or (work.images if work.images.exists() else None)
    runner, waiting = Runner(Workplace(out=work.runs, data=data), device), work.waiting()
    try:
        ready = list(itertools.takewhile(lambda spec: has_images(runner, spec), waiting))
        if waiting and not ready:
            raise UserError(f"The images of {waiting[0]} are not here. Collect, pack again and bring the parcels.")
        piece = Piece(
            work, runner, started=started, seconds=min(seconds, budget), budget=budget, streams=options.streams
        )
        if ready and not options.skip_tests:
            piece.test()
        piece.train(ready)
    finally:
        if options.out:
            parcels.send(work.path, work.files(work.specs), options.out, in_parcels=False)
    report(work)


def pack(work, options):
    specs = work.waiting()[: 1 if options.streams == "1" else 2]
    if not specs:
        raise UserError("The list is done, so there is nothing to pack.")
    images = work.write_images(Runner(Workplace(out=work.runs, data=options.data), torch.device("cpu")), specs)
    folders = parcels.send(work.path, [*images, *work.files(specs)], options.parcels, in_parcels=True)
    print(f"Packed {' and '.join(map(str, specs))}. Bring each of these to the same place in the GPU machine's clone:")
    for folder in folders:
        print(f"  {folder} ({sum(path.stat().st_size for path in folder.iterdir()) / 2**20:.1f} MiB)")


def report(work):
    print(f"\n{paper_record.table(work.record())}")
    waiting = work.waiting()
    for spec in waiting:
        if steps := progress(work.runs / spec.path)[1]:
            print(f"{spec} is saved at step {steps:,}.")
    print(f"Runs left: {len(waiting)}.")


def main(arguments=None, started=None):
    options = parse(arguments)
    work = WorkFolder(options.work, options.toy)
    if options.action == "run":
        run(work, options, started or time.monotonic())
    elif options.action == "pack":
        pack(work, options)
    else:
        work.receive(options.returned)
        report(work)


if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)
    show_messages()
    try:
        main(started=STARTED)
    except (UserError, TrainingError) as error:
        sys.exit(f"Error: {error}")
