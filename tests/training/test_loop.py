import copy
import json
import math
import os
import signal
from dataclasses import replace

import numpy as np
import pytest
import torch
from toy import colours, toy_setup

from tailwise.core.errors import TrainingError, UserError
from tailwise.training import accelerate, loop, time_budget
from tailwise.training.loop import train
from tailwise.training.recipe import EngineConfig, Recipe
from tailwise.training.trainer import Trainer


def assert_same_state(first, second):
    torch.testing.assert_close(first.state.tensors(), second.state.tensors(), rtol=0, atol=0)


def untimed(history):
    return [{key: value for key, value in entry.items() if key != "seconds"} for entry in history]


def test_the_update_is_plain_nesterov_sgd_with_the_papers_schedule_and_average():
    trainer = Trainer(toy_setup("supervised", engine=EngineConfig(precision="float32"), steps=250_000, rate=0.5))
    plain = copy.deepcopy(trainer.state.live)
    average = [parameter.detach().clone() for parameter in plain.parameters()]
    decayed = [p for name, p in plain.named_parameters() if p.ndim > 1]
    others = [p for name, p in plain.named_parameters() if p.ndim == 1]
    groups = [{"params": decayed, "weight_decay": 5e-4}, {"params": others}]
    optimizer = torch.optim.SGD(groups, momentum=0.9, nesterov=True)
    trainer.prepare()
    for number in (0, 100_000, 200_000):
        draw = trainer.draws[number]
        for group in groups:
            group["lr"] = 0.5 * math.cos(7 * math.pi * number / (16 * 250_000))
        optimizer.zero_grad()
        logits = plain.method.head(plain.encoder(trainer.source.weak(draw.items, draw.noise)))
        torch.nn.functional.cross_entropy(logits, draw.labels).backward()
        optimizer.step()
        average = [0.999 * mean + 0.001 * live for mean, live in zip(average, plain.parameters(), strict=True)]
        trainer.advance(skip=99_999)
    torch.testing.assert_close(trainer.state.live.state_dict(), plain.state_dict(), rtol=1e-3, atol=1e-4)
    torch.testing.assert_close(list(trainer.state.average.parameters()), average)
    assert trainer.state.live.norms()[0].momentum == 0.001
    assert torch.equal(trainer.state.average.norms()[0].running_mean, trainer.state.live.norms()[0].running_mean)


def test_a_short_runs_average_forgets_its_first_weights():
    assert (1 - Recipe(steps=500).average_weight(0, 500)) ** 500 < 1e-6
    assert Recipe().average_weight(0, 250_000) == pytest.approx(0.001)


@pytest.mark.parametrize("method", ["crt", "cossl"])
def test_a_head_stage_of_a_full_run_averages_as_published(method):
    trainer = Trainer(toy_setup(method, steps=250_000))
    while trainer.stage.name != "head":
        trainer.advance(skip=250_000)
        trainer.prepare()
    assert (trainer.stage.steps, float(trainer.draws[0].clock[3])) == (5000, pytest.approx(0.001))


def test_logits_of_a_pool_never_hold_all_its_features(monkeypatch):
    monkeypatch.setattr("tailwise.training.trainer.inference_batch", lambda *_: 16)
    trainer, rows, sizes = Trainer(toy_setup("darp")), range(31, 131), []
    head = trainer.state.average.method.head
    expected = head(trainer.features(rows))
    head.register_forward_pre_hook(lambda _, inputs: sizes.append(len(inputs[0])))
    torch.testing.assert_close(trainer.logits(rows), expected)
    assert sizes == [16] * 6 + [4]


def test_ctrl_c_saves_and_the_resumed_run_ends_like_an_unbroken_one(tmp_path):
    def interrupt(trainer):
        if trainer.steps_done == 16:
            signal.raise_signal(signal.SIGINT)
        return {}

    whole, history = train(toy_setup())
    with pytest.raises(KeyboardInterrupt):
        train(toy_setup(), tmp_path, monitor=interrupt)
    assert torch.load(tmp_path / "checkpoint.pt")["position"][1] == 17  # between two entries of the log
    resumed, _ = train(toy_setup(), tmp_path)
    assert_same_state(whole, resumed)
    assert untimed(map(json.loads, (tmp_path / "metrics.jsonl").read_text().splitlines())) == untimed(history)
    assert {"loss_consistency", "mask_rate", "estimated_mix", "distances", "tau"} <= history[-1].keys()


@pytest.mark.parametrize(("first", "second"), [("acr", "fixmatch"), ("fixmatch", "acr")])
def test_the_checkpoint_of_another_method_is_refused(tmp_path, first, second):
    train(toy_setup(first), tmp_path, until=1)
    with pytest.raises(UserError, match="does not fit this run"):
        train(toy_setup(second), tmp_path)


def test_an_evaluation_never_changes_training():
    images, _ = colours([4, 4, 4], 9)
    watched, _ = train(toy_setup(steps=20), monitor=lambda run: {"sum": run.predict(run.encode(images)).sum().item()})
    assert_same_state(watched, train(toy_setup(steps=20))[0])


def test_seeds_differ_and_the_callers_random_state_is_left_alone():
    before = torch.get_rng_state()
    first, second = (train(replace(toy_setup(steps=2), seed=seed))[0] for seed in (0, 1))
    assert not torch.equal(first.method.head.weight, second.method.head.weight)
    assert not torch.equal(first.draws[0].rows, second.draws[0].rows)
    assert torch.equal(before, torch.get_rng_state())


def test_nan_stops_the_run_and_keeps_the_last_good_checkpoint(tmp_path):
    def poison(trainer):
        if trainer.steps_done == 10:
            trainer.state.optimizers.full_rates.fill_(math.nan)
        return {}

    with pytest.raises(TrainingError, match="stopped being finite"):
        train(toy_setup(engine=EngineConfig(checkpoint_seconds=0)), tmp_path, monitor=poison)
    saved = torch.load(tmp_path / "checkpoint.pt")
    assert saved["position"][1] == 10
    assert all(tensor.isfinite().all() for tensor in saved["tensors"].values())


def test_a_run_that_slows_down_skips_ahead_and_ends_on_time(monkeypatch):
    class Clock:
        now, step = 0.0, 0.1

        def monotonic(self):
            return self.now

    clock, advance = Clock(), Trainer.advance

    def timed_advance(trainer, skip=0):
        clock.now += clock.step * (3 if clock.now > 2 else 1)
        advance(trainer, skip)

    monkeypatch.setattr(Trainer, "advance", timed_advance)
    for module in (loop, time_budget):
        monkeypatch.setattr(module, "time", clock)
    trainer, history = train(toy_setup("supervised", steps=250_000), deadline=10.0)
    assert 9.3 < clock.now < 10.7
    assert history[-1]["step"] == trainer.total_steps > 2 * trainer.steps_taken


def test_bfloat16_reaches_the_encoder_and_not_the_heads():
    trainer, seen = Trainer(toy_setup(engine=EngineConfig(precision="bfloat16"))), {}
    for name, layer in {"encoder": trainer.state.live.encoder.body.layers[0], "head": trainer.method.head}.items():
        layer.register_forward_hook(lambda _, __, output, name=name: seen.update({name: output.dtype}))
    trainer.advance()
    assert seen == {"encoder": torch.bfloat16, "head": torch.float32}


def test_the_whole_step_traces_without_a_break_and_computes_the_same(monkeypatch):
    monkeypatch.setattr(accelerate, "can_compile", lambda device: True)
    monkeypatch.setattr(accelerate, "compiled", lambda f: torch.compile(f, fullgraph=True, backend="eager"))
    traced, _ = train(toy_setup(steps=4, optimizer="muon", engine=EngineConfig(compile="on")))
    torch._dynamo.reset()
    assert traced.compile
    assert_same_state(traced, train(toy_setup(steps=4, optimizer="muon"))[0])


def test_it_trains_with_no_compiler_installed(monkeypatch, tmp_path):
    from torch._inductor import config

    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    accelerate.can_compile.cache_clear()
    with config.patch({"cpp.cxx": (os.fspath(tmp_path / "no-compiler"),)}):
        trainer, _ = train(toy_setup(steps=2, engine=EngineConfig(compile="on")))
    accelerate.can_compile.cache_clear()
    assert (trainer.compile, trainer.steps_done) == (False, 2)


def test_the_saved_head_is_the_methods_final_one():
    trainer, _ = train(toy_setup())
    images, labels = colours([10, 10, 10], 9)
    features = trainer.encode(images)
    logits = trainer.final_head()(features)
    torch.testing.assert_close(logits, trainer.state.average.method.parts["acr"].head(features))
    assert np.mean(logits.argmax(1).numpy() == labels) > 0.9
