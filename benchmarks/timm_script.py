"""What a user would write instead: fine-tune a timm network with class weights for a given time, and score it.

python benchmarks/timm_script.py TASK SECONDS    # prints the balanced accuracy on TASK/test
"""

import itertools
import sys
import time

import timm
import torch
from sklearn.metrics import balanced_accuracy_score
from torch.utils.data import DataLoader
from torchvision import datasets
from torchvision import transforms as T

NETWORK, SIDE = "mobilenetv4_conv_small.e2400_r224_in1k", 128


def main(task: str, seconds: float) -> float:
    torch.manual_seed(0)
    tensor = [T.ToTensor(), T.Normalize(timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD)]
    views = [T.RandomResizedCrop(SIDE, (0.6, 1)), T.RandomHorizontalFlip(), T.ColorJitter(0.3, 0.3, 0.3)]
    labeled = datasets.ImageFolder(f"{task}/labeled", T.Compose([*views, *tensor]))
    test = datasets.ImageFolder(f"{task}/test", T.Compose([T.Resize((SIDE, SIDE)), *tensor]))
    model = timm.create_model(NETWORK, pretrained=True, num_classes=len(labeled.classes))
    loss = torch.nn.CrossEntropyLoss(1 / torch.bincount(torch.tensor(labeled.targets)))
    optimizer, start = torch.optim.AdamW(model.parameters(), weight_decay=0.05), time.monotonic()
    loader = DataLoader(labeled, 32, shuffle=True, drop_last=True)
    for images, labels in itertools.chain.from_iterable(itertools.repeat(loader)):
        if (progress := (time.monotonic() - start) / seconds) >= 1:
            break
        optimizer.param_groups[0]["lr"] = 1e-3 * min(20 * progress, 1 - progress)
        optimizer.zero_grad()
        loss(model(images), labels).backward()
        optimizer.step()
    with torch.no_grad():
        guesses = torch.cat([model.eval()(images).argmax(1) for images, _ in DataLoader(test, 32)])
    return balanced_accuracy_score(test.targets, guesses)


if __name__ == "__main__":
    print(main(sys.argv[1], float(sys.argv[2])))
