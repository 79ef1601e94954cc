"""Kill fit and predict, repeat the command, and compare the result with that of an unbroken run.

Random moments seldom fall inside a save, so a job can also be killed just before a rename, which is when a
saved file takes effect. The images are generated and the networks tiny.
"""

import functools
import gc
import io
import multiprocessing
import os
import signal
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image

KILL = getattr(signal, "SIGKILL", signal.SIGTERM)  # on Windows, `os.kill` with this cannot be caught either
if sys.platform == "linux":
    _PROCESSES = multiprocessing.get_context("forkserver")  # torch is imported once, not once a command
    _FIT = ["tailwise.api.dispatch", "tailwise.encoders.backbones"]
    _PROCESSES.set_forkserver_preload([*_FIT, "tailwise.cli.main", "torch._dynamo", "jinja2", "pytest"])
else:  # Windows cannot fork, and macOS's own libraries do not survive it
    _PROCESSES = multiprocessing.get_context("spawn")


class Command:
    """`tailwise ARGUMENTS` in a process of its own, which first calls `before`."""

    def __init__(self, arguments, cache, before=None):
        self._output, writer = _PROCESSES.Pipe(duplex=False)
        self.process = _PROCESSES.Process(target=_run, args=(list(map(str, arguments)), str(cache), writer, before))
        self.process.start()
        writer.close()

    def wait(self):
        """The exit status, negative for a signal, and all that was printed."""
        pieces = []
        with self._output, suppress(EOFError, OSError):  # the second if it was killed while it printed
            while True:
                pieces.append(self._output.recv())
        self.process.join()
        return self.process.exitcode, "".join(pieces)


class _Sender(io.TextIOBase):
    """A stream into a process's pipe, which on Windows has no file descriptor."""

    def __init__(self, pipe):
        self._pipe = pipe

    def write(self, text):
        self._pipe.send(text)
        return len(text)


def was_killed(status):
    return abs(status) == KILL  # positive on Windows, if the process killed itself


def _run(arguments, cache, output, before):
    gc.freeze()  # collecting would copy every page that the fork shares
    import torch

    from tailwise.api import prediction_writer
    from tailwise.cli.main import main
    from tailwise.sources import embed

    sys.stdout = sys.stderr = _Sender(output)
    os.environ["TAILWISE_CACHE"] = cache
    torch.set_num_threads(1)
    prediction_writer.SAVE_SECONDS = embed._SAVE_EVERY = 0  # these jobs are over before the usual five seconds
    if before:
        before()
    main(arguments)


def _signal_at(event, count, number):
    seen = 0

    def hook(name, arguments):
        nonlocal seen
        seen += name == event
        if name == event and seen == count:
            if number == KILL:
                os.kill(os.getpid(), number)
            signal.raise_signal(number)  # on Windows, `os.kill` would end the process whatever the signal

    sys.addaudithook(hook)


def signal_at(event, count, number=KILL):
    """For `before`: the process signals itself just ahead of its `count`-th audit event of this name."""
    return functools.partial(_signal_at, event, count, number)


def write_images(root, pool=120):
    rng = np.random.default_rng(0)
    colours = {"red": (200, 40, 40), "green": (40, 200, 40), "blue": (40, 40, 200)}
    files = [(f"labeled/{name}", name) for name, count in zip(colours, (12, 6, 3), strict=True) for _ in range(count)]
    files += [("pool", name) for name in rng.choice(list(colours), pool)]
    for number, (folder, name) in enumerate(files):
        (root / folder).mkdir(parents=True, exist_ok=True)
        pixels = rng.integers(-30, 30, (16, 16, 3)) + colours[name]
        Image.fromarray(pixels.astype(np.uint8)).save(root / folder / f"{number:04}-{name}.png")


def tiny_backbone(folder):
    """timm's smallest vision transformer, with random weights."""
    import timm
    import torch
    from safetensors.torch import save_file

    path = folder / "test_vit.r160_in1k.safetensors"
    torch.manual_seed(0)
    save_file(timm.create_model("test_vit").state_dict(), path)
    return path


def fit_options(mode, backbone):
    """A fit of about a second."""
    if mode == "probe":
        return ["--model", backbone, "--img-size", 32]
    small = ["--mode", mode, "--steps", 8, "--set", "train.labeled_batch=4", "--set", "train.pool_batch=4"]
    if mode == "tune":
        return [*small, "--model", backbone, "--img-size", 32]
    return [*small, "--model", "wrn-10-1", "--img-size", 8]


class Job:
    """A command, its result when nothing disturbs it, and trials in which something does."""

    def __init__(self, root, arguments, result, resume=()):
        self.root, self.arguments, self.result, self.resume = root, arguments, result, list(resume)
        self.whole = self.fresh()
        command, started = self.start(self.whole), time.monotonic()
        status, text = command.wait()
        assert status == 0, text
        self.seconds = time.monotonic() - started

    def fresh(self):
        return Path(tempfile.mkdtemp(dir=self.root))

    def start(self, place, *more, before=None, cache=None):
        return Command([*self.arguments, "--out", place / "out", *more], cache or place / "cache", before)

    def finish(self, place):
        """Repeat the command. Returns what went wrong, or "" if the result is byte for byte the unbroken one."""
        status, text = self.start(place, *self.resume).wait()
        return f"exit status {status}: {text}" if status else self.difference(place)

    def difference(self, place):
        if (place / self.result).read_bytes() != (self.whole / self.result).read_bytes():
            return f"{self.result} differs from the unbroken run's"
        left, expected = ({path.name for path in top.glob("out/*")} for top in (place, self.whole))
        return "" if left == expected else f"other files than the unbroken run's: {left ^ expected}"

    def kill_after(self, seconds):
        """None if the job was over first; otherwise as `finish`."""
        place = self.fresh()
        command = self.start(place)
        command.process.join(seconds)
        command.process.kill()
        return self.finish(place) if was_killed(command.wait()[0]) else None

    def kill_at(self, event, count):
        place = self.fresh()
        status, _ = self.start(place, before=signal_at(event, count)).wait()
        return self.finish(place) if was_killed(status) else None


def fit_job(root, mode):
    often = [] if mode == "probe" else ["--set", "engine.checkpoint_seconds=0"]
    options = [*fit_options(mode, next(root.glob("*.safetensors"))), *often]
    arguments = ["fit", root / "labeled", "--unlabeled", root / "pool", *options]
    return Job(root, arguments, "out/model.safetensors", ["--resume"])


def predict_job(root, fit):
    return Job(root, ["predict", fit.whole / "out", root / "pool"], "out")
