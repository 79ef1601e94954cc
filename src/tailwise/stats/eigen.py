"""The eigenvalues and axes of a covariance matrix."""

import torch
from torch import Tensor


def eigh(matrix: Tensor) -> tuple[Tensor, Tensor]:
    """In float64, as the float32 solver fails to converge where many features are constant."""
    values, vectors = torch.linalg.eigh(matrix.double())
    return values.float(), vectors.float()
