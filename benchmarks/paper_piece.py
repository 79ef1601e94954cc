"""One piece of the work on the paper's runs: brief tests, then training until the time is up."""

import gc
import math
import subprocess
import time
from contextlib import ExitStack

import gpu
import torch
from paper_record import describe_timing
from paper_work import progress

from tailwise.core.errors import TrainingError
from tailwise.training.loop import held_signals
from tailwise.training.streamed import seconds_per_turn

BRIEF_TESTS = ("tests/training/test_gpu.py", "tests/augment/test_views.py")
TEST_SECONDS = 120
LEAST_GAIN = 1.1  # of two streams. Less is not worth the wait for the first result, nor a second checkpoint to carry
TRAINING_SHARE = 0.9  # of the time that is left; the rest is transfers, restarts and evaluations
FINISHING_SECONDS = 15  # to score and save a run
STARTING_SHARE = 0.2  # of a piece. With less left, a run would spend it on compiling
REPORT_SECONDS = 60
REVIEW_SECONDS = 2  # between checks that there is still time for two runs


def passes_tests(selection):
    command = [*gpu.PYTEST.split(), "-x", "-k", selection, *BRIEF_TESTS]
    try:
        return gpu.run_python(command, timeout=TEST_SECONDS) == 0
    except subprocess.TimeoutExpired:
        return False


def worth_two_streams(timing, steps_left, seconds_left):
    """The first run must still be able to end alone, as one finished run is worth more than two halves."""
    is_faster = timing["apart"] >= LEAST_GAIN * timing["together"]
    seconds_alone = steps_left * timing["apart"] / 2
    return is_faster and seconds_alone + FINISHING_SECONDS <= TRAINING_SHARE * seconds_left


class Piece:
    def __init__(self, work, runner, *, started, seconds, budget=math.inf, streams="auto"):
        self.work, self.runner, self.streams = work, runner, streams
        self.deadline, self.last_start = started + seconds, started + (1 - STARTING_SHARE) * seconds
        self.budget_end = started + budget
        name = torch.cuda.get_device_name(runner.device) if runner.device.type == "cuda" else "a processor"
        self.machine = f"{name} with torch {torch.__version__}"

    @property
    def notes(self):
        return self.work.machines().get(self.machine, {})

    def test(self):
        """Once for each kind of machine. The runs themselves show whether compiling works."""
        if "two_streams_work" not in self.notes:
            all_passed = passes_tests("not compiled")
            if not all_passed and not passes_tests("not compiled and not two_streams"):
                raise TrainingError("The GPU tests failed, so nothing was trained. --skip-tests goes on without them.")
            self.work.note({self.machine: {"two_streams_work": all_passed}})

    def train(self, specs):
        specs = list(specs)
        with held_signals() as signals:
            while specs and not signals and time.monotonic() < self.last_start:
                for spec in self._train_until_one_ends(specs[: 1 + self._tries_two(specs[0])], signals):
                    outcome = self.runner.run(spec)
                    if outcome.status != "done":
                        raise TrainingError(f"{spec}: {outcome.detail}")
                    print(f"{spec}: {outcome.detail}")
                    specs.remove(spec)
                gc.collect()  # now, as a graph that is freed while another is being captured spoils the capture

    def _tries_two(self, first):
        steps_left = self.runner.config(first).recipe.steps - progress(self.work.runs / first.path)[1]
        return self._keeps_two(steps_left)

    def _keeps_two(self, steps_left):
        if self.streams != "auto":
            return self.streams == "2"
        notes = self.notes
        if not notes.get("two_streams_work", True) or "timing" not in notes:
            return notes.get("two_streams_work", True)
        return worth_two_streams(notes["timing"], steps_left, self.budget_end - time.monotonic())

    def _train_until_one_ends(self, specs, signals):
        """Returns the runs that have taken their last step."""
        with ExitStack() as folders:
            runs = [folders.enter_context(self.runner.stepwise(spec)) for spec in specs]
            going = list(runs)
            if len(runs) > 1 and "timing" not in self.notes:
                self._time(runs)
            print(f"Training {' and '.join(map(str, specs))}.")
            report_at = review_at = time.monotonic()
            while all(run.steps_left for run in going) and not signals and (now := time.monotonic()) < self.deadline:
                if now >= review_at:
                    review_at += REVIEW_SECONDS
                    if len(going) > 1 and not self._keeps_two(going[0].steps_left):
                        going.pop().pause()
                if now >= report_at:
                    report_at += REPORT_SECONDS
                    print(f"At step {' and '.join(f'{run.trainer.steps_done:,}' for run in going)}.")
                for run in going:
                    run.step()
            for run in going:
                run.pause()
            return [spec for spec, run in zip(specs, runs, strict=True) if not run.steps_left]

    def _time(self, runs):
        turns = min(40, max(1, runs[0].trainer.total_steps // 1000))  # enough to fill the queues, unless it is a toy
        timing = {
            "apart": sum(seconds_per_turn([run], turns) for run in runs),
            "together": seconds_per_turn(runs, turns),
        }
        self.work.note({self.machine: {"timing": timing}})
        print(describe_timing(self.machine, timing))
