import pytest
import torch

from tailwise.augment.camera import CameraAugmenter
from tailwise.augment.views import AugmentConfig, Augmenter

IMAGES = torch.randint(0, 256, (1, 8, 8, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))


def view(config, first=0.9, turn=0.0, light=0.5):
    """With no change of framing."""
    noise = torch.tensor([[first, turn, 0.5, 0.625, 0.5, 0.5, 0.5, 0.5, 0.5, light, 0.5, 0.5, 0.5]])
    return CameraAugmenter(8, config).strong(IMAGES, noise)


def close(found, expected):
    return torch.allclose(found, expected.float(), atol=0.01)


def test_each_change_follows_its_switch():
    plain = AugmentConfig(flip=False, colour=False)
    assert close(view(plain, first=0.1, turn=0.25, light=0.0), IMAGES)
    assert close(view(AugmentConfig(), first=0.1), IMAGES.flip(2))
    assert close(view(AugmentConfig(turn=True), turn=0.25), IMAGES.rot90(1, (1, 2)))
    assert close(view(AugmentConfig(), light=0.0), IMAGES * torch.tensor(-0.4).exp())


@pytest.mark.parametrize("turns", range(4))
def test_fixmatchs_views_turn_by_right_angles(turns):
    augmenter = Augmenter(8, AugmentConfig(flip=False, turn=True, shift=0))
    noise = torch.full((1, augmenter.noise_width), turns / 4 + 0.1)
    assert torch.equal(augmenter.weak(IMAGES, noise), IMAGES.rot90(turns, (1, 2)))
