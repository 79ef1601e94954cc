"""A cell: a data set and the shape that it is cut to, named as in cifar10-n500-m4000-r100-reversed."""

import re
from dataclasses import dataclass, replace

from tailwise.core.errors import UserError
from tailwise.data.splits import SHAPES

DEFAULTS = {"cifar10": (500, 4000, 100), "cifar100": (50, 400, 10), "stl10": (150, 0, 10)}  # n1, m1 and ratio
IMAGE_SIZE = 32
_NAME = re.compile(
    rf"(?P<dataset>\w+)(-n(?P<n1>\d+))?(-m(?P<m1>\d+))?(-r(?P<ratio>\d+(\.\d+)?))?(-(?P<pool>{'|'.join(SHAPES)}))?"
    r"(-u(?P<pool_ratio>\d+(\.\d+)?))?(-missing(?P<missing>\d+))?(-unknown(?P<unknown>\d+))?(-(?P<size>\d+)px)?"
)


@dataclass(frozen=True, order=True)
class Cell:
    """With `n1` at 0 the set keeps its own imbalance. With `m1` at 0 the pool is the set's own unlabeled images."""

    dataset: str
    n1: int = 0
    m1: int = 0
    ratio: float = 1
    pool: str = "consistent"
    pool_ratio: float = 1
    missing: int = 0  # classes that the pool lacks
    unknown: int = 0  # classes that only the pool has
    size: int = IMAGE_SIZE

    @property
    def name(self) -> str:
        words = [self.dataset]
        if self.n1:
            words += [f"n{self.n1}", *[f"m{self.m1}"] * bool(self.m1), f"r{self.ratio:g}"]
        if self.m1:
            words += [
                self.pool,
                *[f"u{self.pool_ratio:g}"] * (self.pool != "uniform" and self.pool_ratio != self.ratio),
            ]
        words += [f"{word}{count}" for word, count in (("missing", self.missing), ("unknown", self.unknown)) if count]
        return "-".join(words + [f"{self.size}px"] * (self.size != IMAGE_SIZE or self.dataset == "imagenet127"))

    @property
    def gamma_u(self) -> float | None:
        """The pool's ratio as the paper writes it, under 1 when reversed. Other shapes have none."""
        ratios = {"consistent": self.pool_ratio, "uniform": 1, "reversed": 1 / self.pool_ratio}
        return ratios.get(self.pool) if self.m1 else None

    @property
    def matched(self) -> bool:
        """Whether the pool has the labeled set's mix."""
        return not (self.missing or self.unknown) and (not self.n1 or self.gamma_u == self.ratio)

    def with_pool(self, pool: str, ratio: float) -> "Cell":
        """Each pool has one spelling, so that its runs are found again."""
        if ratio < 1:
            pool, ratio = {"consistent": "reversed", "reversed": "consistent"}.get(pool, pool), round(1 / ratio, 4)
        flat = pool == "uniform" or ratio == 1
        return replace(self, pool="uniform" if flat else pool, pool_ratio=1 if flat else ratio)


def parse_cell(name: str) -> Cell:
    """Parts that are left out take the paper's smaller setting."""
    match = _NAME.fullmatch(name.lower())
    if not match:
        raise UserError(
            f"{name!r} is no cell. Write DATASET-nLABELS-mPOOL-rRATIO-SHAPE, as in cifar10-n500-m4000-r100-reversed, "
            f"with a shape out of {', '.join(SHAPES)}. `tailwise bench list` shows the paper's cells."
        )
    given = {key: value for key, value in match.groupdict().items() if value}
    dataset = given["dataset"]
    n1, m1, ratio = DEFAULTS.get(dataset, (0, 0, 1.0))
    n1, m1, ratio = int(given.get("n1", n1)), int(given.get("m1", m1)), float(given.get("ratio", ratio))
    pool_ratio, size = float(given.get("pool_ratio", ratio)), int(given.get("size", IMAGE_SIZE))
    if dataset == "stl10" and given.keys() & {"m1", "pool", "pool_ratio", "missing"}:
        raise UserError(f"In {name}, the pool cannot be shaped: it is STL-10's unlabeled images, of unknown classes.")
    if (
        dataset != "stl10"
        and not (n1 and m1)
        and (dataset in DEFAULTS or given.keys() & {"n1", "m1", "ratio", "pool", "pool_ratio"})
    ):
        raise UserError(f"To be cut to a shape, {name} needs both sizes, as in {dataset}-n50-m400-r10-reversed.")
    if ratio < 1 or pool_ratio <= 0 or not 8 <= size <= 1024:
        raise UserError(f"In {name}, r must be 1 or more, u above 0, and the size from 8 to 1024 pixels.")
    cell = Cell(
        dataset, n1, m1, ratio, missing=int(given.get("missing", 0)), unknown=int(given.get("unknown", 0)), size=size
    )
    return cell.with_pool(given.get("pool", "consistent"), pool_ratio) if m1 else cell
