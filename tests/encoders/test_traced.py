import json

import pytest
import timm
import torch
from torch import nn

from tailwise.core.errors import UserError
from tailwise.encoders.own import OwnNetwork
from tailwise.encoders.traced import TracedNetwork


class Assorted(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.norm = nn.LazyConv2d(8, 3), nn.InstanceNorm2d(8)
        self.attention = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
        self.last = nn.utils.parametrizations.weight_norm(nn.Linear(8, 8))
        self.twice = self.again = nn.Linear(8, 8)
        self.unused = nn.Linear(3, 3)

    def forward(self, x):
        with torch.no_grad():
            x = (x * 2).clamp(min=-float("inf"), max=3)
        x = nn.functional.interpolate(self.norm(self.first(x)), size=4, mode="bicubic").relu_()
        x[:, 0] += 1
        x = self.attention(x.flatten(2).transpose(1, 2)) + torch.arange(8, device=x.device).float()
        return self.again(self.twice(self.last(x))).mean(1, keepdim=True).squeeze()


@pytest.mark.parametrize("name", [None, "test_efficientnet", "test_vit"])
def test_a_graph_that_went_through_json_computes_what_the_module_does(name):
    module = timm.create_model(name, **{"img_size": 32} if "vit" in name else {}) if name else Assorted()
    own = OwnNetwork(module, 32)
    network = TracedNetwork(json.loads(json.dumps(own.trace.graph, allow_nan=False)))
    network.load_state_dict(own.trace.network(own.body).state_dict())
    images = torch.randn(5, 3, 32, 32, generator=torch.Generator().manual_seed(1))
    network.to(memory_format=torch.channels_last)
    for count in (1, 5):
        found = network(images[:count].contiguous(memory_format=torch.channels_last))
        torch.testing.assert_close(found, own.body(images)[:count], rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(
    "operation",
    [
        "from_file.default",
        "save.default",
        "_print.default",
        "add_.Tensor",
        "as_strided.default",
        "add.op",
        "attrgetter",
    ],
)
def test_a_stored_graph_gets_only_tensor_arithmetic(operation):
    step = {"result": "x", "operation": operation, "arguments": [], "keywords": {}, "reads": []}
    with pytest.raises(UserError, match="not among the operations"):
        TracedNetwork({"width": 1, "tensors": {}, "steps": [step], "output": "x"})
