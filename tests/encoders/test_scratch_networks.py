import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from tailwise.core.errors import UserError
from tailwise.encoders.image import scratch_body


@pytest.mark.parametrize(
    ("name", "width", "millions"), [("wrn-28-2", 128, 1.47), ("wrn-28-8", 512, 23.35), ("resnet50", 2048, 23.50)]
)
def test_sizes_are_the_published_ones(name, width, millions):
    with torch.device("meta"):
        body = scratch_body(name)
        assert body(torch.empty(2, 3, 32, 32)).shape == (2, width)
    assert sum(parameter.numel() for parameter in body.parameters()) / 1e6 == pytest.approx(millions, abs=0.01)


def test_a_step_of_the_papers_recipe_is_330_gflop():
    with torch.device("meta"), FlopCounterMode(display=False) as counter:
        scratch_body("wrn-28-2")(torch.empty(256, 3, 32, 32)).sum().backward()
    assert counter.get_total_flops() == pytest.approx(330e9, rel=0.01)


@pytest.mark.parametrize("name", ["wrn-27-2", "wrn-4-1", "wrn-28-0", "quick-7-64", "vit"])
def test_impossible_networks_are_refused(name):
    with pytest.raises(UserError):
        scratch_body(name)
