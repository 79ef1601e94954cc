import pytest
import torch

from tailwise.core.priors import reverse_by_rank


def test_reversal_goes_by_rank_and_treats_equal_classes_alike():
    assert reverse_by_rank(torch.tensor([0.3, 0.6, 0.1])).tolist() == pytest.approx([0.3, 0.1, 0.6])
    assert reverse_by_rank(torch.tensor([0.1, 0.8, 0.1])).tolist() == pytest.approx([0.45, 0.1, 0.45])
