from dataclasses import replace

import pytest
import torch
from toy import colours, toy_setup

from tailwise.training.loop import train
from tailwise.training.recipe import EngineConfig
from tailwise.training.streamed import StreamedRun
from tailwise.training.trainer import Trainer

pytestmark = pytest.mark.gpu
EXACT = EngineConfig(compile="off", precision="float32")


@pytest.fixture
def deterministic(monkeypatch):
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    torch.use_deterministic_algorithms(True)
    yield
    torch.use_deterministic_algorithms(False)


def state(trainer):
    return [tensor.cpu() for tensor in trainer.state.tensors().values()]


def test_captured_steps_equal_eager_ones(deterministic):
    captured, _ = train(toy_setup(device="cuda", engine=EXACT))
    eager, _ = train(toy_setup(device="cuda", engine=replace(EXACT, graphs=False)))
    torch.testing.assert_close(state(captured), state(eager), rtol=0, atol=0)


def test_first_steps_equal_the_cpus(deterministic):
    on_gpu, on_cpu = (train(toy_setup(device=device, engine=EXACT), until=2)[0] for device in ("cuda", "cpu"))
    torch.testing.assert_close(state(on_gpu), state(on_cpu), rtol=1e-2, atol=2e-3)


def test_resume_is_exact_and_the_checkpoint_opens_on_a_cpu(deterministic, tmp_path):
    whole, _ = train(toy_setup(device="cuda", engine=EXACT))
    train(toy_setup(device="cuda", engine=EXACT), tmp_path, until=17)
    assert train(toy_setup(engine=EXACT), tmp_path, until=17)[0].steps_done == 17
    resumed, _ = train(toy_setup(device="cuda", engine=EXACT), tmp_path)
    torch.testing.assert_close(state(resumed), state(whole), rtol=0, atol=0)


def test_runs_on_two_streams_end_as_they_do_alone(deterministic):
    setups = [toy_setup(method, device="cuda", engine=EXACT) for method in ("acr", "fixmatch")]
    runs = [StreamedRun(setup) for setup in setups]
    while any(run.steps_left for run in runs):
        for run in runs:
            run.step()
    torch.cuda.synchronize()
    for run, setup in zip(runs, setups, strict=True):
        torch.testing.assert_close(state(run.trainer), state(train(setup)[0]), rtol=0, atol=0)


def test_a_step_never_waits_for_the_device():
    trainer = Trainer(toy_setup(device="cuda", engine=EngineConfig(compile="off", graphs=False)))
    trainer.advance()
    torch.cuda.set_sync_debug_mode("error")
    try:
        trainer.advance()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert trainer.steps_done == 2


def test_a_store_that_stays_on_the_host_gives_the_same_run(deterministic):
    on_host = toy_setup(device="cuda", engine=EXACT)
    on_host.source.resident = None
    resident = toy_setup(device="cuda", engine=EXACT)
    torch.testing.assert_close(state(train(on_host)[0]), state(train(resident)[0]), rtol=0, atol=0)


def test_the_compiled_bfloat16_graph_learns():
    trainer, _ = train(toy_setup(device="cuda", engine=EngineConfig(compile="on"), steps=100))
    images, labels = colours([20, 20, 20], 5)
    assert trainer.compile
    assert (trainer.predict(trainer.encode(images)).argmax(1).cpu().numpy() == labels).mean() > 0.9
