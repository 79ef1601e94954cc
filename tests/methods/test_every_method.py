"""What registering a method earns it: these run on everything in the registry, and on the paper's combinations."""

import itertools
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from replay import replay_steps
from toy import colours, toy_setup
from toy_features import accuracy, feature_setup, held_out_logits

from tailwise.core.settings import Settings
from tailwise.methods.composite import configure
from tailwise.methods.registry import registered
from tailwise.training import accelerate
from tailwise.training.loop import train
from tailwise.training.trainer import Trainer

SINGLE = ["supervised", *sorted(registered())]
COMBINED = ["la+darp", "la+daso", "la+crestplus", "abc+daso", "darp+crt", "crestplus+posthoc", "cossl+daso"]
METHODS = SINGLE + COMBINED
# A fresh head gets 15 steps here, where its rate is meant for thousands; and quota would leave the pool unused.
FOR_A_SHORT_RUN = {"crt.rate": 0.03, "cossl.rate": 0.03, "quota.least_steps": 0}
every_method = pytest.mark.parametrize("method", METHODS)


def state(trainer):
    return [tensor.cpu() for tensor in trainer.state.tensors().values()]


@every_method
def test_learns_from_features(method):
    assert accuracy(train(feature_setup(method, steps=80))[0]) > 0.8


@pytest.mark.parametrize("method", SINGLE)
def test_learns_from_pixels(method):
    setup = toy_setup(method, steps=60, strong_views=1, rate=0.1)
    trainer, _ = train(replace(setup, parts=configure(method, Settings(FOR_A_SHORT_RUN))))
    images, labels = colours([20, 20, 20], 5)
    features = trainer.encode(images)
    assert (trainer.predict(features).argmax(1).numpy() == labels).mean() > 0.8  # so the rare class is found too
    torch.testing.assert_close(
        trainer.final_head()(features).detach(), trainer.predict_balanced(features), rtol=0, atol=1e-3
    )


@every_method
def test_resumes_exactly_inside_and_between_stages(method, tmp_path):
    whole, history = train(feature_setup(method))
    first = whole.stages[0].steps
    for until in sorted({first // 2, first, first + 1, whole.total_steps - 3}):
        train(feature_setup(method), tmp_path, until=until)
    resumed, resumed_history = train(feature_setup(method), tmp_path)
    torch.testing.assert_close(state(resumed), state(whole), rtol=0, atol=0)
    assert torch.equal(held_out_logits(resumed), held_out_logits(whole))
    assert [entry | {"seconds": 0} for entry in resumed_history] == [entry | {"seconds": 0} for entry in history]


@every_method
def test_class_order_does_not_matter(method):
    order = [2, 0, 3, 1]
    plain, shuffled = (train(feature_setup(method, order=each))[0] for each in (range(4), order))
    torch.testing.assert_close(held_out_logits(shuffled)[:, order], held_out_logits(plain), rtol=0, atol=1e-3)


@every_method
def test_one_step_with_one_label_in_a_class_and_a_tiny_pool_stays_finite(method):
    trainer, _ = train(feature_setup(method, labeled=(3, 1, 1, 1), pool=(1, 1, 0, 0), steps=1, labeled_in_pool=False))
    assert held_out_logits(trainer).isfinite().all()


@pytest.mark.parametrize("method", [*SINGLE, "abc+daso"])
def test_traces_without_graph_breaks(method, monkeypatch):
    def traced(function):
        own = function.__name__ in ("_losses", "observe")  # views and encoders are the same for every method
        return torch.compile(function, fullgraph=True, dynamic=False, backend="eager") if own else function

    torch.compiler.reset()
    monkeypatch.setattr(accelerate, "compiled", traced)
    monkeypatch.setattr("tailwise.training.trainer.SMALL_STAGE", 0)
    monkeypatch.setattr(accelerate, "can_compile", lambda device: True)
    setup = feature_setup(method, {"crest.generations": 2}, steps=20)
    compiled, _ = train(replace(setup, engine=replace(setup.engine, compile="on")))
    assert compiled.compile
    torch.testing.assert_close(state(compiled), state(train(setup)[0]))


@every_method
def test_a_replayed_run_matches_an_eager_one(method, monkeypatch):
    eager, _ = train(feature_setup(method))
    replays = replay_steps(monkeypatch)
    replayed, _ = train(feature_setup(method))
    assert len(replays) == len(replayed.stages)
    torch.testing.assert_close(state(replayed), state(eager), rtol=1e-3, atol=1e-3)


def test_a_replay_freezes_python_values_as_a_graph_does(monkeypatch):
    calls = itertools.count()
    monkeypatch.setattr(registered()["la"], "adjust", lambda self, logits, batch: logits * (1 + next(calls) % 2))
    eager, _ = train(feature_setup("la"))
    replay_steps(monkeypatch)
    assert not torch.allclose(held_out_logits(train(feature_setup("la"))[0]), held_out_logits(eager), atol=1e-2)


@pytest.mark.gpu
@every_method
def test_a_captured_run_matches_an_uncaptured_one(method):
    setup = feature_setup(method, device="cuda")
    captured, eager = (train(replace(setup, engine=replace(setup.engine, graphs=on)))[0] for on in (True, False))
    assert isinstance(captured._run_step, accelerate.CapturedStep)
    torch.testing.assert_close(state(captured), state(eager), rtol=1e-3, atol=1e-3)


@pytest.mark.posix  # torchrun
def test_two_processes_train_the_same_model_as_one(tmp_path):
    launch = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    script = Path(__file__).with_name("two_processes.py")
    subprocess.run([*launch, "--nproc-per-node=2", script, tmp_path, *SINGLE], check=True, timeout=300)
    first, second = (torch.load(tmp_path / f"{rank}.pt") for rank in (0, 1))
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    for method in set(SINGLE) - {"cpe"}:  # whose norms, like any batch norm, see one process's share of the batch
        alone = held_out_logits(train(feature_setup(method, steps=10))[0])
        torch.testing.assert_close({method: first[method]}, {method: alone}, rtol=0, atol=1e-3)


@pytest.mark.parametrize(
    ("method", "steps", "expected"),
    [
        ("crest", 250_000, [50_000] * 5),
        ("crest", 1002, [200, 200, 200, 201, 201]),
        ("cossl", 250_000, [200_000, 5000, 50_000]),
        ("cossl", 50_000, [40_000, 1000, 10_000]),
        ("cossl", 1000, [800, 250, 200]),
        ("darp+crt", 250_000, [40_000, 250_000, 5000]),
        ("darp+crt", 5000, [800, 5000, 500]),
    ],
)
def test_stages_scale_with_the_run(method, steps, expected):
    assert [stage.steps for stage in Trainer(feature_setup(method, steps=steps)).stages] == expected
