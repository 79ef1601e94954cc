import torch
import torch.nn.functional as F
from sklearn.neighbors import kneighbors_graph

from tailwise.stats.propagation import NEIGHBOURS, SHARPNESS, propagate


def test_it_reaches_the_closed_form_of_zhou_et_al():
    random = torch.Generator().manual_seed(0)
    points = F.normalize(torch.randn(60, 5, generator=random))
    start = torch.randn(60, 3, generator=random).softmax(1)
    edges = torch.tensor(kneighbors_graph(points, NEIGHBOURS).toarray()).float()
    weights = edges * (points @ points.T).clamp_min(0) ** SHARPNESS
    weights = weights + weights.T
    scales = weights.sum(1).rsqrt()
    expected = torch.linalg.solve(torch.eye(60) - 0.6 * scales[:, None] * weights * scales, start)
    assert torch.allclose(propagate(points, start, 0.6), F.normalize(expected, p=1), atol=1e-3)
