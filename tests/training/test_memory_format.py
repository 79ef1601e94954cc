import torch
from toy import toy_setup

from tailwise.core import devices
from tailwise.training.trainer import Trainer


def test_with_apples_format_batch_norm_never_gets_channels_last_input(monkeypatch):
    apples = devices.memory_format(torch.device("mps"))
    monkeypatch.setattr(devices, "memory_format", lambda device: apples)
    trainer, contiguous = Trainer(toy_setup()), []
    for norm in trainer.state.live.norms():
        norm.register_forward_pre_hook(lambda _, inputs: contiguous.append(inputs[0].is_contiguous()))
    trainer.advance()
    assert contiguous and all(contiguous)
