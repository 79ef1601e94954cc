"""Deciding whether to compile and, from a few timed steps, how many fit a time limit."""

import math
import time
from dataclasses import replace

import torch

from tailwise.core import ranks
from tailwise.core.devices import count_flops, nominal_flops
from tailwise.methods.composite import Method
from tailwise.training.trainer import Setup, Trainer, lay_out

# Seconds of eager training from which compiling repays its own time, and the speed-up that is planned for.
WORTH_COMPILING = {"cpu": 900.0, "cuda": 600.0}
COMPILED_SPEEDUP = {"cpu": 1.5, "cuda": 1.8}
TIMING_SECONDS = 0.5
SHORT_RUN = 100  # steps; never worth compiling


def within_budget(setup: Setup, deadline: float = math.inf) -> Setup:
    """The setup with compiling settled, and with no more steps than fit before `deadline`, a `time.monotonic()`.

    Without a deadline no clock is read, as compiling changes the rounding and so the model. With one, the step count
    errs on the high side: the loop can skip ahead in its schedule, but cannot stretch it.
    """
    engine, kind = setup.engine, setup.source.device.type
    # In float32 a processor spends its time in the convolutions, which compiling does not touch.
    gains = kind == "cuda" or (kind == "cpu" and setup.dtype == torch.bfloat16)
    if engine.compile == "auto" and (not gains or setup.recipe.steps <= SHORT_RUN):
        engine = replace(engine, compile="off")
    if deadline == math.inf and engine.compile != "auto":
        return replace(setup, engine=engine)
    trainer = Trainer(replace(setup, engine=replace(engine, compile="off")))
    available = max(deadline - time.monotonic(), 0)
    if engine.compile == "auto":
        flops = count_flops(trainer.state.average.encoder, setup.source.blank) * sum(trainer.stage_work)
        (worth_it,) = ranks.highest(min(flops / nominal_flops(trainer.device), available) > WORTH_COMPILING[kind])
        engine = replace(engine, compile="on" if worth_it else "off")
    if deadline == math.inf:
        return replace(setup, engine=engine)
    needed = _seconds_per_step(trainer) * sum(trainer.stage_work) / trainer.layouts[0].work
    speedup = COMPILED_SPEEDUP.get(kind, 1.0) if engine.compile == "on" else 1.05
    work = sum(trainer.stage_work) * min(1.0, speedup * max(deadline - time.monotonic(), 0) / needed)
    (steps,) = ranks.highest(_steps_for(work, trainer))
    return replace(setup, engine=engine, recipe=replace(setup.recipe, steps=steps))


def _steps_for(work: float, trainer: Trainer) -> int:
    """Stages that do not shrink with the run make its work more than proportional to its steps."""
    setup, planned, most = trainer.setup, sum(trainer.stage_work), trainer.setup.recipe.steps
    if work >= planned:
        return most
    steps = max(1, int(most * work / planned))
    for _ in range(2):
        shorter = replace(setup, recipe=replace(setup.recipe, steps=steps))
        with torch.random.fork_rng(devices=[]):
            method = Method(setup.parts, shorter.task(trainer.method.task.width))
        *_, stage_work = lay_out(method, shorter.recipe)
        steps = min(max(1, int(steps * work / sum(stage_work))), most)
    return steps


def _seconds_per_step(trainer: Trainer) -> float:
    trainer.advance()
    start, steps, enough = _now(trainer.device), 0, 0
    while not enough and trainer.number < trainer.stage.steps:
        trainer.advance()
        steps += 1
        (enough,) = ranks.highest(time.monotonic() - start > TIMING_SECONDS)
    return max(_now(trainer.device) - start, 1e-6) / max(steps, 1)


def _now(device: torch.device) -> float:
    if device.type != "cpu":
        torch.accelerator.synchronize()
    return time.monotonic()
