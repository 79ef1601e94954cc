"""What the user asked of a fit. It imports no torch, so that a slip is answered at once."""

import re
from dataclasses import dataclass
from typing import Any

from tailwise.core.errors import UserError

MODES, RECIPES = ("auto", "probe", "tune", "scratch"), ("fast", "paper")
IMAGE_SIZES = range(8, 1025)
SCRATCH_SIZE = 32  # pixels


@dataclass(frozen=True, kw_only=True)
class Options:
    """The user's choices. None leaves the choice to the mode."""

    mode: str
    method: str | None = None
    model: Any = None  # a name or a file, as text; or the caller's own network
    img_size: int | None = None
    channels: list[int] | None = None
    recipe: str | None = None
    steps: int | None = None
    time_limit: float | None = None  # seconds
    seed: int = 0

    def __post_init__(self) -> None:
        if self.mode not in MODES:
            raise UserError(f"--mode must be one of {', '.join(MODES)}, not {self.mode!r}.")
        if self.recipe not in (None, *RECIPES):
            raise UserError(f"--recipe must be {' or '.join(RECIPES)}, not {self.recipe!r}.")
        if self.recipe and self.mode != "scratch":
            raise UserError(f"--recipe is for --mode scratch, not {self.mode}.")
        if self.steps is not None and self.steps < 1:
            raise UserError(f"--steps must be at least 1, not {self.steps}.")
        if self.img_size is not None and self.img_size not in IMAGE_SIZES:
            raise UserError(f"--img-size must be from {IMAGE_SIZES[0]} to {IMAGE_SIZES[-1]}, not {self.img_size}.")
        if self.seed < 0:
            raise UserError(f"--seed must not be negative, but is {self.seed}.")

    @property
    def has_own_network(self) -> bool:
        return not isinstance(self.model, str | None)

    def recorded(self) -> dict[str, Any]:
        """As a run's record has them."""
        return vars(self) | {"model": self.model and model_title(str(self.model))}


def model_title(model: str) -> str:
    """`--model` without the folders of a path, as a run's files may be shared."""
    return model if model.startswith(("hf-hub:", "hf_hub:")) else re.sub(r"[^=]*[/\\](?=.)", "", model)
