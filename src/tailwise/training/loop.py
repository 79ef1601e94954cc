"""The one training loop: steps, logging, checkpoints, the time limit and Ctrl-C."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from tailwise.core import ranks
from tailwise.core.errors import TrainingError, UserError
from tailwise.core.progress import progress
from tailwise.core.run_files import CHECKPOINT
from tailwise.training.checkpointer import Checkpointer
from tailwise.training.time_budget import within_budget
from tailwise.training.trainer import Setup, Trainer

Monitor = Callable[[Trainer], dict[str, Any]]


def train(
    setup: Setup,
    folder: Path | None = None,
    *,
    monitor: Monitor | None = None,
    deadline: float = math.inf,
    until: int | None = None,
) -> tuple[Trainer, list[dict[str, Any]]]:
    """Train, from the folder's checkpoint if it has one, and return the trainer with its metrics log.

    `monitor` adds to each entry of the log. The run is shortened to end by `deadline`, a `time.monotonic()`.
    `until` pauses it after that many steps of its schedule.
    """
    checkpointer = Checkpointer(folder)
    trainer, seconds_before = _take_up(setup, checkpointer, deadline)
    end = min(until or trainer.total_steps, trainer.total_steps)
    if trainer.steps_done < end:
        trainer.prepare()
        _run(trainer, checkpointer, monitor, end, _Clock(trainer, deadline, seconds_before))
    return trainer, checkpointer.history


def train_stepwise(
    setup: Setup, folder: Path | None, monitor: Monitor | None, stopping: Callable[[], bool]
) -> tuple[Trainer, Iterator[bool]]:
    """`train` for a caller that asks for each step. Once `stopping` is true, the next step is saved and is the last."""
    checkpointer = Checkpointer(folder)
    trainer, seconds_before = _take_up(setup, checkpointer, math.inf)
    if trainer.steps_done < trainer.total_steps:
        trainer.prepare()
    clock = _Clock(trainer, math.inf, seconds_before)
    return trainer, _steps(trainer, checkpointer, monitor, trainer.total_steps, clock, stopping)


def _take_up(setup: Setup, checkpointer: Checkpointer, deadline: float) -> tuple[Trainer, float]:
    """The trainer at its checkpoint or at its start, and the seconds that it has trained for."""
    if saved := checkpointer.restore():
        # These were chosen by the clock, which would now choose differently.
        recipe, engine = replace(setup.recipe, steps=saved["steps"]), replace(setup.engine, compile=saved["compile"])
        trainer = Trainer(replace(setup, recipe=recipe, engine=engine))
        try:
            trainer.load_state_dict(saved)
        except (ValueError, IndexError) as error:
            raise UserError(
                f"The checkpoint in {checkpointer.folder} does not fit this run's network, method or images. "
                f"Delete {CHECKPOINT} to train the run from its start."
            ) from error
        return trainer, saved["seconds"]
    return Trainer(within_budget(setup, deadline)), 0.0


class _Clock:
    """Keeps to a deadline by skipping ahead in the schedule, so that the rate still ends where it should."""

    def __init__(self, trainer: Trainer, deadline: float, seconds_before: float) -> None:
        self.start, self.first, self.last = time.monotonic(), trainer.work_done, sum(trainer.stage_work)
        self.seconds_before = seconds_before
        self.budget = max(deadline - seconds_before - self.start, 1e-3)

    def seconds(self) -> float:
        return self.seconds_before + time.monotonic() - self.start

    def steps_behind(self, trainer: Trainer) -> int:
        due = self.first + (self.last - self.first) * (time.monotonic() - self.start) / self.budget
        return max(0, int(due - trainer.work_done) // trainer.layout.work)


def _run(trainer: Trainer, checkpointer: Checkpointer, monitor: Monitor | None, end: int, clock: _Clock) -> None:
    # The bar counts work, as one stage's steps may cost several times another's.
    work = sum(trainer.stage_work) * end // trainer.total_steps
    with progress("Training", work, initial=trainer.work_done) as bar, held_signals() as signals:
        bar.bar_format = "{l_bar}{bar}| {elapsed} done, {remaining} left{postfix}"
        for stopped in _steps(trainer, checkpointer, monitor, end, clock, lambda: bool(signals)):
            bar.set_postfix_str(f"step {trainer.steps_done:,} of {end:,}", refresh=False)
            bar.update(min(trainer.work_done, work) - bar.n)
            if stopped:
                raise KeyboardInterrupt


def _steps(
    trainer: Trainer,
    checkpointer: Checkpointer,
    monitor: Monitor | None,
    end: int,
    clock: _Clock,
    stopping: Callable[[], bool],
) -> Iterator[bool]:
    """Takes, logs and saves steps. After each it yields whether it was asked to stop there."""
    engine = trainer.setup.engine
    log_every = trainer.method.task.capped(engine.log_every, 0.05)
    saved_at, stop = time.monotonic(), 0
    while not stop and (before := trainer.steps_done) < end:
        trainer.prepare()
        is_due = time.monotonic() - saved_at >= engine.checkpoint_seconds
        skip, stop, due = ranks.highest(clock.steps_behind(trainer), stopping(), is_due)
        trainer.advance(skip)
        done = trainer.steps_done
        if done // log_every > before // log_every or trainer.number == trainer.stage.steps:
            entry = _entry(trainer, clock.seconds())
            checkpointer.log(entry | (monitor(trainer) if monitor and ranks.rank() == 0 else {}))
        if checkpointer.folder and (due or stop or done >= end):
            _require_finite(trainer)
            schedule = {"steps": trainer.setup.recipe.steps, "compile": engine.compile, "seconds": clock.seconds()}
            checkpointer.save(trainer.state_dict() | schedule)
            saved_at = time.monotonic()
        yield bool(stop)


def _entry(trainer: Trainer, seconds: float) -> dict[str, Any]:
    _require_finite(trainer)
    entry = {"step": trainer.steps_done, "stage": trainer.stage.name, "seconds": round(seconds, 2)}
    entry |= trainer.step.take_metrics()
    for part in trainer.method.active(trainer.stage):
        entry |= {name: value.tolist() for name, value in part.report().items()}
    return entry


def _require_finite(trainer: Trainer) -> None:
    if not (trainer.step.totals.isfinite().all() and trainer.method.head.weight.isfinite().all()):
        raise TrainingError(
            f"The loss stopped being finite before step {trainer.steps_done}. The last good checkpoint, if any, is "
            "kept. Start a new run with a lower train.rate, or with engine.precision=float32."
        )


@contextmanager
def held_signals() -> Iterator[list[int]]:
    """Note Ctrl-C and termination instead of acting on them, so that the loop can stop between two steps."""
    received: list[int] = []

    def note(number: int, frame: object) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt  # asked twice
        received.append(number)

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, note) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
