import json

import timm
import torch

from tailwise.encoders.convnet import ConvNet


def test_the_chain_gives_timms_features_before_and_after_folding_and_saving():
    torch.manual_seed(0)
    theirs, images = timm.create_model("mobilenetv4_conv_small_035"), torch.randn(8, 3, 64, 64)
    with torch.no_grad():
        theirs(images)  # moves the batch norms' statistics
        expected = theirs.eval().forward_features(images).mean((2, 3))
        ours = ConvNet.from_timm(theirs, 64).eval()
        folded = ours.trainable(3).folded()
        loaded = ConvNet.from_layout(json.loads(json.dumps(folded.layout())))
        loaded.load_state_dict(folded.state_dict())
        for network in (ours, loaded):
            assert (network(images) - expected).norm() < 1e-4 * expected.norm()
