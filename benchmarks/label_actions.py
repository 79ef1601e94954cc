"""Keys and clicks to a balanced accuracy from no labels: on the labeling page, and on random images one by one.

python benchmarks/label_actions.py --sets fish --seeds 15 16 17

A simulated user who knows the truth follows "Most useful next". Selecting an image, giving a class (by its key or a
click), taking the other guess and accepting a page are one action each. One by one, an image takes a single action.
Neither side pays for typing a new class's name. Both are scored by Tailwind, fitted to their labels and the pool.
"""

import argparse
import tempfile
from collections import Counter
from itertools import groupby
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch
from field_tasks import write_task

from tailwise.data.catalog import Catalog
from tailwise.data.listing import list_images, list_labeled
from tailwise.data.page_rows import How
from tailwise.labeling.book import LabelBook
from tailwise.labeling.embeddings import Embeddings, load_embedder
from tailwise.labeling.outlook import refit
from tailwise.labeling.screens import label_screen
from tailwise.learners.base import Data
from tailwise.learners.frozen import FrozenLearner
from tailwise.learners.selection import fit_and_select
from tailwise.stats.splits import Labels

PAGE_ACTIONS, RANDOM_ACTIONS = (25, 50, 100, 200, 400), (200, 400, 800)
RANDOM_ORDERS = 2
FINDABLE = 20  # pool images of a class


class Task:
    def __init__(self, data, name, seed, folder):
        self.truth = write_task(data, name, folder, seed, unknown=False).sort_index().to_numpy(str)
        self.pool, test = list_images(folder / "pool"), list_labeled(folder / "test")
        embedder = load_embedder(self.pool, torch.device("cpu"), None, None, None)
        self.embeddings = Embeddings(len(self.pool), embedder.encoder.width, in_thirds=True)
        self.embeddings.add(*embedder.collect(self.pool, "Embedding"))
        self.test, self.test_truth = embedder.collect(test, "Embedding").features, np.array(test.labels)
        self.findable = [name for name, count in Counter(self.truth).items() if count >= FINDABLE]

    def score(self, labels):
        """Over all classes of the test set. `labels` has a name, or nothing, for each pool image."""
        classes, numbers = np.unique(labels[labels != ""], return_inverse=True)
        data = Data(
            self.embeddings.features[np.argsort(labels == "", kind="stable")], Labels.of(numbers), in_thirds=True
        )
        head = fit_and_select([FrozenLearner()], data, cross_validate=False).best.head
        right = classes[head.logits(self.test).argmax(axis=1)] == self.test_truth
        return 100 * np.mean([right[self.test_truth == name].mean() for name in set(self.test_truth)])


class User:
    """Overlooks each stray image with the chance `miss`."""

    def __init__(self, task, table, miss, seed):
        self.task, self.miss, self.random = task, miss, np.random.default_rng(seed)
        self.book = LabelBook(table, task.pool, Catalog(), afresh=True)
        collection = self.book.collection
        self.bench = SimpleNamespace(
            book=self.book, collection=collection, embeddings=task.embeddings, outlook=None, learning=True
        )
        self.actions, self.found, self.history = 0, {}, []

    def work(self, budget):
        self.refit()
        while self.actions < budget and (tiles := label_screen(self.bench, "useful", "", 0, [])["tiles"]):
            (self.name_groups if "group" in tiles[0] else self.check_guesses)(tiles)
        return self

    def refit(self):
        bench = self.bench
        bench.outlook = refit(self.book.now, bench.embeddings, bench.collection, None, bench.outlook)

    def notices(self, tile, name):
        return self.task.truth[tile["id"]] != name and self.random.random() >= self.miss

    def give(self, labels, how, actions):
        for name in set(labels.values()):
            self.book.add_class(name)
        self.book.assign(labels, how, dict.fromkeys(labels, ""))
        self.actions += actions
        self.found = dict.fromkeys(labels.values(), self.actions) | self.found
        self.history.append((self.actions, self.book.now))

    def name_groups(self, tiles):
        for _, members in groupby(tiles, lambda tile: tile["group"]):
            group = list(members)
            name = Counter(self.task.truth[tile["id"]] for tile in group).most_common(1)[0][0]
            kept = [tile["id"] for tile in group if not self.notices(tile, name)]
            self.give(dict.fromkeys(kept, name), How.BULK, len(group) - len(kept) + 1)
        self.refit()

    def check_guesses(self, tiles):
        strays = [tile for tile in tiles if self.notices(tile, tile["guess"])]
        names = {self.task.truth[tile["id"]] for tile in strays}
        for name in sorted(names, key=lambda name: (name in self.found, name)):  # a new class catches the eye first
            alike = [tile for tile in strays if self.task.truth[tile["id"]] == name]
            needs_key = any(tile["other"] != name for tile in alike)
            self.give({tile["id"]: name for tile in alike}, How.PICKED, len(alike) + needs_key)
        self.refit()  # the next page comes at once, from a head that has not seen the accepted rest
        self.give({tile["id"]: tile["guess"] for tile in tiles if tile not in strays}, How.BULK, 1)

    def at(self, budget):
        """Each image's label after that many actions, and which were given in bulk."""
        labeling = [labeling for actions, labeling in self.history if actions <= budget][-1]
        return np.array([*labeling.classes, ""])[labeling.labels], labeling.marked(How.BULK)


def measure(task, table, seed):
    random = np.random.default_rng(seed)
    places = [random.permutation(len(task.truth)) for _ in range(200)]  # of each image, in a random order
    one_by_one = [
        np.mean([task.score(np.where(place < count, task.truth, "")) for place in places[:RANDOM_ORDERS]])
        for count in RANDOM_ACTIONS
    ]
    careful, careless = User(task, table, 0, seed).work(PAGE_ACTIONS[-1]), User(task, table, 0.2, seed).work(200)
    by_chance = np.array([[place[task.truth == name].min() + 1 for name in task.findable] for place in places])
    found = np.array([careful.found.get(name, np.inf) for name in task.findable])
    labels, bulk = careless.at(200)
    return {
        "pool images": len(task.truth),
        "random": one_by_one,
        "page": [task.score(careful.at(budget)[0]) for budget in PAGE_ACTIONS],
        "labels after 200 actions": (careful.at(200)[0] != "").sum(),
        "last class found: page, random": [found.max(), np.median(by_chance.max(axis=1))],
        "classes found sooner than by chance, of": [(found <= by_chance.mean(axis=0)).sum(), len(found)],
        "careless, 200 actions: % of bulk labels wrong, accuracy": [
            100 * np.mean(labels[bulk] != task.truth[bulk]),
            task.score(labels),
        ],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--sets", nargs="+", default=["fish", "blood", "plankton"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[15, 16, 17])
    options = parser.parse_args()
    print(f"Random after {RANDOM_ACTIONS} actions, and the page after {PAGE_ACTIONS}")
    for name in options.sets:
        runs = []
        for seed in options.seeds:
            with tempfile.TemporaryDirectory() as folder:
                runs.append(measure(Task(options.data, name, seed, Path(folder)), Path(folder) / "labels.csv", seed))
            print(name, seed, *(np.round(value, 1) for value in runs[-1].values()), flush=True)
        means = {key: np.mean([run[key] for run in runs], axis=0) for key in runs[0]}
        reached = np.interp(means["random"], np.maximum.accumulate(means["page"]), np.log(PAGE_ACTIONS), np.nan, np.nan)
        means["actions of the page for the same accuracy, %"] = 100 * np.exp(reached) / RANDOM_ACTIONS
        print(*(f"  {key}: {np.round(value, 1)}" for key, value in means.items()), sep="\n", flush=True)


if __name__ == "__main__":
    main()
