"""Spreading class probabilities over a graph of nearest neighbours (Zhou et al., 2004)."""

import torch
from torch import Tensor

NEIGHBOURS = 10
SHARPNESS = 3  # the power of a cosine that weighs an edge (Iscen et al., 2019)
ROUNDS = 15
CHUNK = 2048  # rows at a time, which bounds memory


def propagate(points: Tensor, probabilities: Tensor, reach: float) -> Tensor:
    """`points` have length one. `reach` is the share of its probabilities that a row takes from its neighbours."""
    count = min(NEIGHBOURS, len(points) - 1)
    nearest = [(chunk @ points.T).topk(count + 1) for chunk in points.split(CHUNK)]
    likeness, others = (torch.cat(part)[:, 1:].flatten() for part in zip(*nearest, strict=True))  # the first is itself
    own = torch.arange(len(points)).repeat_interleave(count)
    edges, weights = torch.stack([own, others]), likeness.clamp_min(0) ** SHARPNESS
    edges, weights = torch.cat([edges, edges.flip(0)], dim=1), weights.repeat(2)
    scales = (torch.bincount(edges[0], weights, len(points)) + 1e-6).rsqrt()
    shape = (len(points), len(points))
    graph = torch.sparse_coo_tensor(edges, weights * scales[edges].prod(0), shape, check_invariants=False).coalesce()
    spread = probabilities
    for _ in range(ROUNDS):
        spread = torch.sparse.addmm(probabilities, graph, spread, beta=1 - reach, alpha=reach)
    return spread / spread.sum(1, keepdim=True)
