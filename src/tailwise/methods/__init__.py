"""One file per method. A plugin needs only the names below."""

from tailwise.core.records import Batch, Feed, Guess, Stage, Step, Task
from tailwise.core.settings import setting
from tailwise.methods.blocks.heads import linear_head
from tailwise.methods.blocks.losses import consistency, soft_consistency
from tailwise.methods.part import Part, Run
from tailwise.methods.registry import register

__all__ = [
    "Batch",
    "Feed",
    "Guess",
    "Part",
    "Run",
    "Stage",
    "Step",
    "Task",
    "consistency",
    "linear_head",
    "register",
    "setting",
    "soft_consistency",
]
