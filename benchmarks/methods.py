"""Each method's step time beside FixMatch's, and the time of DARP's rebuild. Needs no data.

A method that encodes extra images is also compared with a FixMatch that encodes the same images and does nothing with
them, which leaves the cost of the method's own arithmetic.
"""

import argparse
import time

import numpy as np
import torch

from tailwise.cli.process import tune_command_process
from tailwise.core.settings import Settings
from tailwise.data.splits import long_tail
from tailwise.encoders.image import scratch_encoder
from tailwise.methods import Part
from tailwise.methods.blocks.refinery import match_totals
from tailwise.methods.composite import configure
from tailwise.methods.registry import registered
from tailwise.sources.pixels import PixelSource
from tailwise.stats.splits import Labels
from tailwise.training.recipe import EngineConfig, Recipe
from tailwise.training.trainer import Setup, Trainer

BLOCK = 10  # steps timed together; each block holds one of DARP's rebuilds
AT_FULL_COST = {"darp.pool_mix": "labeled", "darp.warmup_share": 0, "darp.refresh_every": BLOCK}
LABELS = np.repeat(np.arange(10), long_tail(500, 10, 100))  # with POOL, the sizes of CIFAR10-LT
POOL = 9922


class LastFullStage(Part):
    """Skips to the last stage that trains the encoder, which for every method is the costliest."""

    name = "skip"

    def plan(self, stages):
        return [stage for stage in stages if not stage.frozen][-1:]


def seconds(device, function, *arguments):
    def now():
        if device.type != "cpu":
            torch.accelerator.synchronize()
        return time.perf_counter()

    start = now()
    function(*arguments)
    return now() - start


def predictions(rows, classes):
    """Like a half-trained network's on a long tail: biased to the first classes, and confident on some rows."""
    random = torch.Generator().manual_seed(0)
    logits = torch.randn(rows, classes, generator=random) + torch.linspace(1, 0, classes)
    return (logits * (1 + 7 * torch.rand(rows, 1, generator=random))).softmax(1)


def warmed_up(parts, source, options):
    """A trainer in its costliest stage, and the extra images of that stage."""
    setup = Setup(
        source=source,
        labels=Labels.of(LABELS),
        make_encoder=lambda: scratch_encoder(options.model, source.items[:100]),
        parts=parts | {LastFullStage: Part.Config()},
        recipe=Recipe(),
        engine=EngineConfig(compile="on" if options.compile else "off"),
    )
    trainer = Trainer(setup)
    if "darp" in trainer.method.parts:
        table = trainer.method.parts["darp"].raw
        table.copy_(predictions(*table.shape))
    trainer.advance()
    with torch.no_grad():
        for part in trainer.method.active(trainer.stage):
            part.refresh(trainer)  # a first call loads kernels, which a run pays for once
    return trainer, tuple(feed for part in trainer.method.active(trainer.stage) for feed in part.feeds)


def idle(feeds):
    return {type("Idle", (Part,), {"name": "idle", "feeds": feeds}): Part.Config()}


def run_block(trainer):
    for _ in range(BLOCK):
        trainer.advance()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument("--model", help="default: wrn-10-1 on a CPU, wrn-28-2 elsewhere")
    parser.add_argument("--rounds", type=int, default=3, help="the fastest counts")
    parser.add_argument("--compile", action="store_true")
    options = parser.parse_args()
    tune_command_process()
    device = options.device
    options.model = options.model or ("wrn-10-1" if device.type == "cpu" else "wrn-28-2")
    images = np.random.default_rng(0).integers(256, size=(len(LABELS) + POOL, 32, 32, 3), dtype=np.uint8)
    source = PixelSource(images, device)

    trainers, extras = {}, {}
    for name, part in sorted(registered().items()):
        if name != "fixmatch" and not part.stores_targets:  # without a weak view there is nothing to compare
            parts = configure(name if part.uses_pool else f"fixmatch+{name}", Settings(AT_FULL_COST))
            trainers[name], extras[name] = warmed_up(parts, source, options)
    for feeds in dict.fromkeys(extras.values()):
        trainers[feeds], _ = warmed_up(configure("fixmatch") | idle(feeds), source, options)
    rounds = [{key: seconds(device, run_block, each) for key, each in trainers.items()} for _ in range(options.rounds)]
    step = {key: min(times[key] for times in rounds) / BLOCK for key in trainers}

    print(f"{options.model} on {device}, torch {torch.__version__}; FixMatch takes {1000 * step[()]:.1f} ms a step")
    print("| Method | Images a step | Time / FixMatch's | With the same images |\n|---|---|---|---|")
    for name, feeds in extras.items():
        count = sum(trainers[name].step.layout.sizes)
        print(f"| `{name}` | {count} | {step[name] / step[()]:.2f} | {step[name] / step[feeds]:.2f} |")

    table, totals = predictions(40_000, 100).to(device), torch.full((100,), 400.0, device=device)
    rebuild = min(seconds(device, match_totals, table, totals, 2, 10) for _ in range(3))
    print(f"DARP's rebuild, 40,000 images and 100 classes: {rebuild:.3f} s")


if __name__ == "__main__":
    main()
