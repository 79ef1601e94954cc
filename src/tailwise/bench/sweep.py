"""Many runs: checking them all first, then spreading them over devices."""

import multiprocessing
import os
import threading
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from dataclasses import replace
from functools import cache
from itertools import product
from pathlib import Path

import torch

from tailwise.bench.cells import Cell
from tailwise.bench.grid import SettingValues, spread_over
from tailwise.bench.inputs import require_model
from tailwise.bench.mirror import summary_writer
from tailwise.bench.own_methods import require_loadable
from tailwise.bench.paper import select
from tailwise.bench.protocol import Protocol, RunSpec
from tailwise.bench.runner import Outcome, Runner, Workplace, note_failure
from tailwise.core import ranks
from tailwise.core.devices import pick_device
from tailwise.core.errors import TrainingError, UserError
from tailwise.core.settings import Settings
from tailwise.methods.registry import load_plugin, resolve

MOST_JOBS = 256  # each is a process with its own copy of torch


def plan(
    cells: Sequence[str],
    methods: Sequence[str],
    seeds: Sequence[int],
    protocol: Protocol,
    plugins: Sequence[Path] = (),
    grid: SettingValues | None = None,
    hints: Mapping[str, str] | None = None,
) -> list[RunSpec]:
    """The runs, with those that share a split side by side. Every name and setting is checked."""
    for plugin in plugins:
        load_plugin(plugin)
    protocols = spread_over(protocol, grid or {})
    rows: dict[Cell, dict[str, RunSpec]] = {}
    asked = Settings(protocols[0].overrides, hints)
    for (cell, method), each in product(select(cells, methods), protocols):
        spec = RunSpec(each, cell, method, 0)
        asked.resolved |= spec.config().resolved
        rows.setdefault(cell, {}).setdefault(spec.label, spec)  # a method runs once for a setting that it lacks
    asked.reject_unused()
    return [replace(spec, seed=seed) for specs in rows.values() for seed in seeds for spec in specs.values()]


def slots(device: str, jobs: int | None) -> list[torch.device]:
    """The device of each run that goes on at once: by default, one run on every GPU."""
    if jobs is not None and not 1 <= jobs <= MOST_JOBS:
        raise UserError(f"--jobs must be from 1 to {MOST_JOBS}, not {jobs}.")
    devices = [pick_device(name.strip()) for name in device.split(",")]
    if devices == [torch.device("cuda")]:
        devices = [torch.device("cuda", index) for index in range(torch.cuda.device_count())]
    return [devices[slot % len(devices)] for slot in range(jobs or len(devices))]


def check(specs: list[RunSpec], runner: Runner, devices: list[torch.device]) -> None:
    """Refuse faults in the data or the options before anything is trained."""
    place = runner.place
    if int(os.environ.get("WORLD_SIZE", "1")) > 1:
        raise UserError("`bench run` puts one run on each GPU by itself. Start it without torchrun.")
    if not (nearest := next(path for path in (place.out, *place.out.absolute().parents) if path.exists())).is_dir():
        raise UserError(f"--out {place.out} {'is' if nearest == place.out else 'is inside'} a file. Name a folder.")
    if place.tensorboard:
        summary_writer()
    if len(devices) > 1 and len(specs) > 1:
        require_loadable({part for spec in specs for part in resolve(spec.combination)})
    require_model(specs[0].protocol, devices[0])
    for spec in {spec.cell: spec for spec in specs}.values():
        runner.cut(spec)


def run_all(specs: list[RunSpec], place: Workplace, devices: list[torch.device]) -> Iterator[tuple[RunSpec, Outcome]]:
    """Each run with its outcome, as it ends."""
    runner = Runner(place, devices[0])
    check(specs, runner, devices)
    if len(devices) > 1 and len(specs) > 1:
        yield from _spread(deque(specs), place, devices[: len(specs)])
    else:
        ranks.join(devices[0])
        yield from ((spec, runner.run(spec)) for spec in specs)


def _spread(
    waiting: deque[RunSpec], place: Workplace, devices: list[torch.device]
) -> Iterator[tuple[RunSpec, Outcome]]:
    """A process for each slot, so that one that is killed costs one run, and is replaced."""
    threads = max(1, torch.get_num_threads() // len(devices))
    workers: dict[int, ProcessPoolExecutor] = {}
    running: dict[Future[Outcome], tuple[int, RunSpec]] = {}

    def start(slot: int) -> None:
        if slot not in workers:
            workers[slot] = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        spec = waiting.popleft()
        running[workers[slot].submit(_run_in_worker, spec, place, devices[slot], threads)] = (slot, spec)

    try:
        for slot in range(len(devices)):
            start(slot)
        while running:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                slot, spec = running.pop(future)
                try:
                    outcome = future.result()
                except BrokenProcessPool:
                    outcome = note_failure(place.out / spec.path, TrainingError("Its process was killed."))
                if outcome.status == "failed" or not waiting:  # after a CUDA error, a process is of no more use
                    workers.pop(slot).shutdown()
                if waiting:
                    start(slot)
                yield spec, outcome
    finally:
        for worker in workers.values():
            worker.shutdown()  # after Ctrl-C, this waits for each run to save its checkpoint


def _run_in_worker(spec: RunSpec, place: Workplace, device: torch.device, threads: int) -> Outcome:
    return _worker(place, device, threads).run(spec)


@cache
def _worker(place: Workplace, device: torch.device, threads: int) -> Runner:
    def end_with_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()
    torch.set_num_threads(threads)
    for plugin in place.plugins:
        load_plugin(plugin)
    return Runner(place, ranks.join(device))
