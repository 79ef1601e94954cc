"""Time one step of the paper's recipe beside the conventional loop, augmentation included.

python benchmarks/step.py [--device auto] [--seconds 10]

The images are random, in CIFAR10-LT's number and size: no step's work depends on what they show.
"""

import argparse
import multiprocessing
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import conventional
import numpy as np
import torch

from tailwise.cli.process import tune_command_process
from tailwise.core.devices import compute_dtype, pick_device
from tailwise.data.splits import long_tail
from tailwise.encoders.image import scratch_encoder
from tailwise.methods.composite import configure
from tailwise.sources.pixels import PixelSource
from tailwise.stats.splits import Labels
from tailwise.training.recipe import EngineConfig, Recipe
from tailwise.training.trainer import Setup, Trainer

STEP_FLOP = 330e9
LOOPS = ("conventional", "uncompiled", "compiled")


def images():
    labels = np.repeat(np.arange(10), long_tail(500, 10, 100))
    return np.random.default_rng(0).integers(256, size=(len(labels) + 9922, 32, 32, 3), dtype=np.uint8), labels


def paper_trainer(device, engine):
    pixels, labels = images()
    setup = Setup(
        source=PixelSource(pixels, device),
        labels=Labels.of(labels),
        make_encoder=lambda: scratch_encoder("wrn-28-2", pixels),
        parts=configure("acr"),
        recipe=Recipe(),
        engine=engine,
    )
    return Trainer(setup)


def seconds_per_call(call, device, seconds):
    """The median over blocks of calls. The first block is warm-up."""
    block, times = 1 if device.type == "cpu" else 100, []
    while len(times) < 4 or sum(times[1:]) < seconds:
        start = time.perf_counter()
        for _ in range(block):
            call()
        if device.type != "cpu":
            torch.accelerator.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:]) / block


def matrix_peak(device):
    side = 2048 if device.type == "cpu" else 8192
    left, right = torch.randn(2, side, side, device=device, dtype=compute_dtype(device))
    return 2 * side**3 / seconds_per_call(lambda: left @ right, device, 1)


def peak_memory():
    if sys.platform == "win32":
        return float("nan")
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def measure(loop, device, seconds):
    tune_command_process()  # for the baseline too, which gains from the same allocator settings
    start = time.perf_counter()
    if loop == "conventional":
        step = conventional.steps(*images(), device).__next__
    else:
        step = paper_trainer(device, EngineConfig(compile="on" if loop == "compiled" else "off")).advance
    step()
    return time.perf_counter() - start, seconds_per_call(step, device, seconds), peak_memory()


def alone(function, *arguments):
    """Run in a new process, so that no loop inherits another's memory."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), initializer=_default_start) as pool:
        return pool.submit(function, *arguments).result()


def _default_start():
    multiprocessing.set_start_method(None, force=True)  # the baseline's workers start as they usually would


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--seconds", type=float, default=10, help="to time each loop for")
    parser.add_argument("--loops", nargs="+", default=LOOPS[1:], choices=LOOPS[1:])
    arguments = parser.parse_args()
    device = pick_device(arguments.device)
    results = {loop: alone(measure, loop, device, arguments.seconds) for loop in ("conventional", *arguments.loops)}
    peak = matrix_peak(device)
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else f"{torch.get_num_threads()} threads"
    print(f"{name}, torch {torch.__version__}, {compute_dtype(device)} matrix peak {peak / 1e9:,.0f} GFLOP/s\n")
    print("| Loop | ms a step | Speed-up | Of the peak | First step, s | Host memory, GiB |\n|---|---|---|---|---|---|")
    for loop, (first, each, memory) in results.items():
        ratio, share = results["conventional"][1] / each, STEP_FLOP / each / peak
        print(f"| {loop} | {each * 1e3:,.2f} | {ratio:.2f}x | {share:.0%} | {first:.0f} | {memory / 2**30:.1f} |")


if __name__ == "__main__":
    main()
