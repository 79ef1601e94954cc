"""ACR as it is usually written: float32, a DataLoader, Pillow for each image, and scalars read at every step."""

import copy
import os

import numpy as np
import pillow_views
import torch
import torch.nn.functional as F
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader, Dataset, RandomSampler

from tailwise.encoders.wide_resnet import WideResNet

BATCH, THRESHOLD, TAU = 64, 0.95, 2.0


class Images(Dataset):
    def __init__(self, pixels, labels, views):
        self.pixels, self.labels, self.views = pixels, labels, views

    def __len__(self):
        return len(self.pixels)

    def __getitem__(self, row):
        image = Image.fromarray(self.pixels[row])
        views = [torch.from_numpy(np.array(view(image))).permute(2, 0, 1).contiguous() for view in self.views]
        return [(view / 255 - 0.5) / 0.25 for view in views], self.labels[row]


def batches(images, workers, device):
    sampler = RandomSampler(images, num_samples=BATCH * 100_000)
    pinned = device.type == "cuda"
    return iter(DataLoader(images, BATCH, sampler=sampler, num_workers=workers, pin_memory=pinned))


def steps(pixels, labels, device):
    """Take one training step for each value yielded."""
    classes, cores = labels.max() + 1, min(os.cpu_count(), 16)
    torch.backends.cudnn.benchmark = True
    labeled = batches(Images(pixels[: len(labels)], labels, [pillow_views.weak]), max(1, cores // 4), device)
    views = [pillow_views.weak, pillow_views.strong, pillow_views.strong]
    pool = batches(Images(pixels, np.arange(len(pixels)), views), max(1, cores * 5 // 8), device)
    encoder = WideResNet(28, 2)
    standard, balanced = nn.Linear(encoder.width, classes), nn.Linear(encoder.width, classes)
    model = nn.ModuleList([encoder, standard, balanced]).to(device)
    average = copy.deepcopy(model)
    optimizer = torch.optim.SGD(model.parameters(), 0.03, momentum=0.9, weight_decay=5e-4, nesterov=True)
    log_prior = torch.tensor(np.bincount(labels) / len(labels), dtype=torch.float32, device=device).log()
    estimate = np.full(classes, 1 / classes)

    for ((images,), targets), (pool_views, rows) in zip(labeled, pool, strict=True):
        features, targets = encoder(torch.cat([images, *pool_views]).to(device)), targets.to(device)
        (f_x, f_w, f_s), (g_x, g_w, g_s) = (
            head(features).split([BATCH, BATCH, 2 * BATCH]) for head in (standard, balanced)
        )
        with torch.no_grad():
            confidence, guess = (f_w - TAU * log_prior).softmax(1).max(1)
            g_confidence, g_guess = g_w.softmax(1).max(1)
            f_mask = (confidence >= THRESHOLD) | (f_w.softmax(1).amax(1) >= THRESHOLD)
            g_mask = (confidence >= THRESHOLD) | (g_confidence >= THRESHOLD)
        losses = [
            F.cross_entropy(f_x, targets),
            F.cross_entropy(g_x + TAU * log_prior, targets),
            (F.cross_entropy(f_s, guess.repeat(2), reduction="none") * f_mask.repeat(2)).mean(),
            (F.cross_entropy(g_s, guess.repeat(2), reduction="none") * g_mask.repeat(2)).mean(),
        ]
        optimizer.zero_grad()
        sum(losses).backward()
        optimizer.step()
        counted = g_guess.cpu()[(g_confidence.cpu() >= THRESHOLD) & (rows >= len(labels))]
        if len(counted):
            estimate = 0.99 * estimate + 0.01 * np.bincount(counted, minlength=classes) / len(counted)
        with torch.no_grad():
            for mean, live in zip(average.parameters(), model.parameters(), strict=True):
                mean.lerp_(live, 0.001)
            for mean, live in zip(average.buffers(), model.buffers(), strict=True):
                mean.copy_(live)
        yield [loss.item() for loss in losses]
