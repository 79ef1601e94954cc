"""Each mode of `fit`, whole: captured on a GPU, under an imitation of that on the CPU, and resumed."""

import pytest
import torch
from pictures import colour_folders
from replay import replay_steps
from tiny_backbone import tiny_backbone

import tailwise
from tailwise.core.devices import pick_device
from tailwise.training import loop

SMALL = {"train.labeled_batch": 8, "train.pool_batch": 8}
MODES = {
    "auto": {"steps": 60},
    "probe": {"method": "acr", "steps": 20},
    "tune": {"mode": "tune", "steps": 10},
    "fast": {"recipe": "fast", "model": "quick-6-32", "steps": 150, "set": SMALL | {"quota.least_steps": 0}},
    "paper": {"recipe": "paper", "model": "wrn-10-1", "steps": 60, "set": SMALL},
}


@pytest.fixture(params=MODES)
def fit(request, tmp_path, small_network):
    labeled = colour_folders(tmp_path / "labeled", {"blue": 3, "green": 7, "red": 16})
    pool = colour_folders(tmp_path / "pool", {"blue": 30, "green": 10, "red": 5}, seed=1)
    options = dict(MODES[request.param])
    options |= {"img_size": 10} if "recipe" in options else {"img_size": 28, "model": tiny_backbone(tmp_path / "vit")}
    return lambda out, **more: tailwise.fit(labeled, pool, out=tmp_path / out, **options, **more)


def test_replayed_steps_train_the_same_model(fit, monkeypatch):
    eager = fit("eager", device="cpu").saved.predictor.module().state_dict()
    replays = replay_steps(monkeypatch)
    replayed = fit("replayed", device="cpu").saved.predictor.module().state_dict()
    assert replays
    torch.testing.assert_close(replayed, eager, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_an_interrupted_fit_resumes_and_its_model_opens_on_a_cpu(fit, device, tmp_path, monkeypatch):
    run = loop._run

    def stop_early(trainer, checkpointer, monitor, end, clock):
        run(trainer, checkpointer, monitor, end - 3, clock)
        if checkpointer.folder:  # and not a fold
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "_run", stop_early)
        fit("run", device=device)
    assert list((tmp_path / "run").rglob("checkpoint.pt"))
    test = colour_folders(tmp_path / "test", {"blue": 5, "green": 5, "red": 5}, seed=2)
    for model in (fit("run", device=device, resume=True), tailwise.load(tmp_path / "run", device="cpu")):
        assert model.evaluate(test)["balanced_accuracy"] > 0.8


def test_the_environment_says_what_auto_stands_for(monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setenv("TAILWISE_DEVICE", "cpu")
    assert (pick_device("auto").type, pick_device("mps").type) == ("cpu", "mps")
