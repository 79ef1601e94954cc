"""A copy of a run's log for TensorBoard. Tables and figures never read it."""

from pathlib import Path
from typing import Any

from tailwise.core.errors import UserError
from tailwise.core.run_files import read_history

FOLDER = "tensorboard"


def summary_writer() -> Any:
    try:
        from torch.utils.tensorboard import SummaryWriter
    except ImportError:
        raise UserError("--tensorboard needs another package. Run: pip install tensorboard") from None
    return SummaryWriter


class Mirror:
    def __init__(self, run: Path) -> None:
        for stale in (run / FOLDER).glob("events.out.tfevents.*"):  # a resumed run's log is cut back
            stale.unlink()
        self.run, self.copied = run, 0
        self.writer = summary_writer()(str(run / FOLDER))

    def catch_up(self) -> None:
        history = read_history(self.run)
        for entry in history[self.copied :]:
            for name, value in entry.items():
                values = (
                    {f"{name}/{n}": each for n, each in enumerate(value)} if isinstance(value, list) else {name: value}
                )
                for tag, number in values.items():
                    if isinstance(number, int | float) and name != "step":
                        self.writer.add_scalar(tag, number, entry["step"])
        self.copied = len(history)
        self.writer.flush()

    def close(self) -> None:
        self.catch_up()
        self.writer.close()
