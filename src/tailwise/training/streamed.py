"""Runs that share a GPU, each on a stream of its own. One thread takes their steps in turn, so none captures or
compiles while another launches."""

import statistics
import time
from collections.abc import Sequence
from pathlib import Path

import torch

from tailwise.training.loop import Monitor, train_stepwise
from tailwise.training.trainer import Setup

TIMING_ROUNDS = 5  # their median passes over one that holds an evaluation or a checkpoint


class StreamedRun:
    """All of a run's work goes to its stream, so that it never waits for another run. A processor has only one."""

    def __init__(self, setup: Setup, folder: Path | None = None, monitor: Monitor | None = None) -> None:
        self.device, self._pausing = setup.source.device, False
        self._backend = torch.get_device_module(self.device)
        self._stream = self._backend.Stream()
        self._stream.wait_stream(self._backend.current_stream())  # which made the source
        with self._backend.stream(self._stream):
            self.trainer, self._steps = train_stepwise(setup, folder, monitor, lambda: self._pausing)

    @property
    def steps_left(self) -> int:
        return self.trainer.total_steps - self.trainer.steps_done

    def step(self) -> None:
        """Does nothing once the run is paused or complete."""
        with self._backend.stream(self._stream):
            next(self._steps, None)

    def pause(self) -> None:
        """Take one more step, and save the checkpoint."""
        self._pausing = True
        self.step()

    def wait(self) -> None:
        self._backend.synchronize()


def seconds_per_turn(runs: Sequence[StreamedRun], turns: int) -> float:
    """The time in which each of the runs takes one step. The steps that are timed count as training."""
    times = []
    for _ in range(TIMING_ROUNDS):
        runs[0].wait()
        start = time.perf_counter()
        for _ in range(turns):
            for run in runs:
                run.step()
        runs[0].wait()
        times.append(time.perf_counter() - start)
    return statistics.median(times) / turns
