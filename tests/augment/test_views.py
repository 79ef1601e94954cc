import numpy as np
import pillow_views
import pytest
import torch
from PIL import Image

from tailwise.augment import geometry, tone
from tailwise.augment.views import OPERATIONS, AugmentConfig, Augmenter

LEVELS = [level for level in range(-9, 10) if level]
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


def pictures(side):
    """Noise, smooth blobs, narrow ranges, two tones and a flat image."""
    random = np.random.default_rng(side)
    noise = random.integers(256, size=(side, side, 3), dtype=np.uint8)
    smooth = np.array(Image.fromarray(noise[:4, :4]).resize((side, side), Image.Resampling.BICUBIC))
    return np.stack([noise, smooth, smooth // 5 + 90, noise // 3 + 7, noise // 128 * 200, np.full_like(noise, 31)])


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("side", [9, 32, 50])
def test_every_operation_and_level_matches_pillow_within_one_batch(side, device):
    cases = [(image, name, level) for image in pictures(side) for name in OPERATIONS for level in LEVELS]
    images, names, levels = zip(*cases, strict=True)
    inputs = np.stack(images), [OPERATIONS.index(name) for name in names], levels
    ours = Augmenter(side, AugmentConfig()).to(device).operate(*(torch.tensor(each, device=device) for each in inputs))
    for (image, name, level), result in zip(cases, ours.cpu().numpy(), strict=True):
        expected = np.asarray(pillow_views.OPERATIONS[name](Image.fromarray(image), level), int)
        # A fused multiply-add may round a blend to the neighbouring value, and Pillow 13 rounds autocontrast otherwise
        # than the releases that the paper ran on. Everything else is exact.
        assert np.abs(result - expected).max() <= (name in (*tone.BLENDS, "autocontrast")), (name, level)


def test_the_weak_view_is_a_flip_and_a_crop_of_the_reflected_image():
    image = pictures(32)[0]
    cases = [(flip, left, top) for flip in (True, False) for left in range(9) for top in range(9)]
    noise = torch.tensor([[0.25 if flip else 0.75, (left + 0.5) / 9, (top + 0.5) / 9] for flip, left, top in cases])
    ours = Augmenter(32, AugmentConfig()).weak(torch.tensor(image).repeat(len(cases), 1, 1, 1), noise)
    expected = [pillow_views.flip_and_crop(Image.fromarray(image), *case) for case in cases]
    np.testing.assert_array_equal(ours, np.stack(expected))


def test_zero_padding_is_pillows_crop_beyond_the_edge():
    image = Image.fromarray(pictures(32)[0])
    cases = [(flip, left, top) for flip in (True, False) for left in range(9) for top in range(9)]
    noise = torch.tensor([[0.25 if flip else 0.75, (left + 0.5) / 9, (top + 0.5) / 9] for flip, left, top in cases])
    ours = Augmenter(32, AugmentConfig(padding="zeros")).weak(torch.tensor(np.stack([image] * len(cases))), noise)
    sides = {False: image, True: image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)}
    expected = [sides[flip].crop((left - 4, top - 4, left + 28, top + 28)) for flip, left, top in cases]
    np.testing.assert_array_equal(ours, np.stack(expected))


def test_cutout_is_pushed_in_at_the_top_left_and_clipped_at_the_bottom_right():
    centres = torch.tensor([[0.0, 0.0], [0.5, 0.3], [0.99, 0.99]])
    ours = geometry.cutout(torch.zeros(3, 32, 32, 3, dtype=torch.uint8), centres)
    assert (ours == 127).all(-1).sum((1, 2)).tolist() == [256, 256, 81]
    expected = [pillow_views.cutout(Image.new("RGB", (32, 32)), *centre) for centre in centres.tolist()]
    np.testing.assert_array_equal(ours, np.stack(expected))


def test_each_image_draws_its_own_operations_at_the_papers_rates(monkeypatch):
    augmenter, drawn = Augmenter(8, AugmentConfig()), []
    monkeypatch.setattr(augmenter, "operate", lambda images, *draws: drawn.append(torch.stack(draws)) or images)
    noise = torch.rand(20_000, augmenter.noise_width, generator=torch.Generator().manual_seed(0))
    augmenter.strong(torch.zeros(20_000, 8, 8, 3, dtype=torch.uint8), noise)
    assert len(drawn) == 2
    operations, levels = torch.cat(drawn, 1)
    np.testing.assert_allclose(operations.bincount() / 40_000, [15 / 28] + [1 / 28] * 13, atol=0.006)
    np.testing.assert_allclose((levels + 9).bincount() / 40_000, [1 / 18] * 9 + [0] + [1 / 18] * 9, atol=0.005)


def test_switches_keep_colour_side_and_every_pixel():
    image = torch.zeros(500, 32, 32, 3, dtype=torch.uint8)
    image[:, :, :16] = torch.tensor([200, 40, 90], dtype=torch.uint8)
    augmenter = Augmenter(32, AugmentConfig(flip=False, colour=False, cutout=False, chance=1, operations=1, shift=0))
    views = augmenter.strong(image, torch.rand(500, augmenter.noise_width, generator=torch.Generator().manual_seed(0)))
    assert (views[:, 16, 11:14] == image[:, 16, 11:14]).all(-1).float().mean() > 0.9
    assert not (views == 127).all(-1).any()
    assert (views[:, 16, 28] == 0).all()
    assert (views.amax((1, 2)) == image[0, 0, 0]).all()
