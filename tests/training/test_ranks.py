"""Two real processes under torchrun, over gloo on the loopback interface."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from toy import write_folders

import tailwise

pytestmark = pytest.mark.posix  # torchrun
SCRIPT = """
import atexit, os, sys, weakref
from dataclasses import replace
from pathlib import Path
import torch
import tailwise
from tailwise.core import ranks
from tailwise.encoders.neck import Neck
from tailwise.sources.features import FeatureSource
from tailwise.training import loop
from tailwise.training.trainer import Trainer
from toy import QUICK_FIT, SMALL_BATCHES, toy_setup

root, advance, trainers = Path(sys.argv[1]), Trainer.advance, []
# Registered first, so it runs last.
atexit.register(lambda: (root / f"freed-{os.environ['RANK']}").write_text(str(group() is None)))
ranks.join(torch.device("cpu"))
group = weakref.ref(torch.distributed.group.WORLD)
restarted = (root / "killed").exists()


def fit(name, kill_at=None):
    def watched(trainer, skip=0):
        trainers.append(trainer)
        if ranks.rank() == 1 and trainer.steps_done == kill_at:
            (root / "killed").touch()
            os._exit(9)  # with no clean-up, as a kill
        advance(trainer, skip)

    Trainer.advance = watched
    options = QUICK_FIT | {"steps": 20, "set": SMALL_BATCHES | {"engine.checkpoint_seconds": 0}}
    model = tailwise.fit(root / "labeled", root / "pool", out=root / name, resume=True, **options)
    Trainer.advance = advance
    save(name, trainers[-1], len(trainers))
    trainers.clear()
    return model


def save(name, trainer, steps=None):
    torch.save((trainer.state.tensors(), steps), root / f"{name}-{ranks.rank()}.pt")


if not restarted:
    setup = toy_setup("acr", steps=30, threshold=0.99)
    source = FeatureSource(setup.source.items.reshape(len(setup.source), -1), torch.device("cpu"))
    if ranks.rank() == 1:  # this process sees only the mean image, so it is never confident
        source.weak = lambda items, noise: source.blank.expand(len(items), -1)
    save("unsure", loop.train(replace(setup, source=source, make_encoder=lambda: Neck(source.sample)))[0])
    fit("whole")
fit("cut", kill_at=None if restarted else 9).predict_to_csv(root / "pool", root / "predictions.csv")
"""


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    root = write_folders(tmp_path_factory.mktemp("ranks"))
    (root / "job.py").write_text(SCRIPT)
    paths = os.pathsep.join([str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH", "")])
    loopback = "lo" if sys.platform == "linux" else "lo0"
    environment = os.environ | {"PYTHONPATH": paths, "OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": loopback}
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
    command += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", root / "job.py", root]
    first, second = (subprocess.run(command, env=environment, capture_output=True, timeout=600) for _ in range(2))
    assert first.returncode and (root / "killed").exists(), first.stderr.decode()
    assert second.returncode == 0, second.stderr.decode()
    return root


@pytest.mark.parametrize("name", ["unsure", "whole"])
def test_the_processes_agree_on_every_weight_and_statistic(job, name):
    torch.testing.assert_close(*(torch.load(job / f"{name}-{rank}.pt")[0] for rank in (0, 1)), rtol=0, atol=0)


def test_after_one_is_killed_the_job_resumes_to_the_same_model(job):
    (whole, _), (resumed, steps) = (torch.load(job / f"{name}-0.pt") for name in ("whole", "cut"))
    assert steps == 11 + 10 + 20  # the rest of the labels-only trial, the trial, and the run
    torch.testing.assert_close(resumed, whole, rtol=0, atol=0)
    assert (job / "cut" / "model.safetensors").read_bytes() == (job / "whole" / "model.safetensors").read_bytes()


def test_shared_prediction_gives_one_process_s_file(job):
    tailwise.load(job / "cut", "cpu").predict_to_csv(job / "pool", job / "alone.csv")
    shared, alone = (
        [line.split(",")[:2] for line in (job / name).read_text().splitlines()]
        for name in ("predictions.csv", "alone.csv")
    )
    assert len(alone) == 101 and shared == alone


def test_the_process_group_is_freed_before_the_interpreter_ends(job):
    """Its threads would otherwise abort the process, now and then."""
    assert [(job / f"freed-{rank}").read_text() for rank in (0, 1)] == ["True", "True"]
