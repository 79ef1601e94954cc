"""Which images look alike, whatever their labels."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from tailwise.labeling.embeddings import Embeddings
from tailwise.learners.probe.whitening import SAMPLE, Whitening
from tailwise.stats.strata import fixed_sample

AXES = 128  # a million images then take 256 MB, and more axes choose no better images
_SCAN = 2048  # images that are compared at a time, which then stay in the processor's cache


@dataclass(frozen=True)
class Likeness:
    """Unit vectors on the leading axes of the embeddings."""

    whitening: Whitening
    sample_size: int  # of the images that placed the axes
    points: np.ndarray  # float16, with a row for each image of the collection
    placed: np.ndarray

    @classmethod
    def of(cls, embeddings: Embeddings, earlier: "Likeness | None" = None) -> "Likeness":
        """The axes move only while their sample is still doubling, so mostly just the new images are placed."""
        ready = embeddings.ready.copy()
        images = np.flatnonzero(ready)
        if earlier is None or min(len(images), SAMPLE) >= 2 * earlier.sample_size:
            sample = embeddings.features[images[fixed_sample(len(images), SAMPLE)]]
            whitening = Whitening.fit(sample, classes=0)
            whitening = replace(whitening, basis=whitening.basis[:, -AXES:])
            points = np.zeros((len(ready), whitening.basis.shape[1]), np.float16)
            earlier = cls(whitening, len(sample), points, np.zeros_like(ready))
        for part, features in embeddings.chunks(np.flatnonzero(ready & ~earlier.placed)):
            coordinates = (features - earlier.whitening.centre) @ earlier.whitening.basis
            earlier.points[part] = torch.nn.functional.normalize(coordinates).half().numpy()
        return replace(earlier, placed=ready)

    def of_images(self, images: np.ndarray) -> np.ndarray:
        return torch.from_numpy(self.points[images]).float().numpy()

    def nearest(self, queries: np.ndarray, among: np.ndarray, count: int) -> np.ndarray:
        """For each of the images `queries`, up to `count` images of the mask `among`, the most alike first."""
        asked, count = torch.from_numpy(self.of_images(queries)), min(count, int(among.sum()))
        # Filled in place: small results that outlive each chunk would keep the allocator from reusing its memory.
        alike = torch.empty(len(self.points), len(queries))
        for chunk, result in zip(torch.from_numpy(self.points).split(_SCAN), alike.split(_SCAN), strict=True):
            torch.mm(chunk.float(), asked.T, out=result)
        return alike.T.masked_fill_(torch.from_numpy(~among), -torch.inf).topk(count).indices.numpy()
