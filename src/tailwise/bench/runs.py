"""`tailwise.bench.load`: folders of runs, as tables, figures or a DataFrame."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from tailwise.bench import RUNS
from tailwise.bench.results import find_results, metrics_of
from tailwise.bench.table import View, grouped, narrowed, render
from tailwise.core.files import user_path
from tailwise.data.sheets import claim_table

if TYPE_CHECKING:
    import pandas

Names = str | Sequence[str] | None  # each may hold several, with commas
_FORMATS = {".md": "markdown", ".csv": "csv", ".tex": "latex"}


@dataclass(frozen=True)
class Runs:
    """The runs under some folders. They are read again at each call."""

    folders: list[Path]

    def table(
        self,
        *,
        cells: Names = None,
        method: Names = None,
        format: str | None = None,
        out: str | Path | None = None,
        grid: str | None = None,
        metric: str | None = None,
        head: str = "final",
        published: bool = True,
        force: bool = False,
    ) -> str:
        """The text of `tailwise bench table`, whose options these are. `out` gets it too."""
        output = claim_table(user_path(out), "bench table", force=force) if out else None
        form = format or _FORMATS.get(Path(out or "").suffix.lower(), "markdown")
        view = View(rule=grid, metric=metric, head=head, published=published)
        text = render(narrowed(find_results(self.folders), names(cells), names(method)), form, view)
        if output:
            output.write(text.encode())
        return text

    def figures(
        self,
        out: str | Path = "bench-figures",
        *,
        format: str = "png",
        method: Names = None,
        baseline: str = "fixmatch+daso",
        force: bool = False,
    ) -> list[Path]:
        """Write the files of `tailwise bench figures`, and return their paths."""
        from tailwise.bench.figures import draw_all  # imports matplotlib

        return list(draw_all(find_results(self.folders), user_path(out), format, names(method), baseline, force=force))

    def frame(self, *, rule: str = "final", head: str = "final") -> "pandas.DataFrame":
        """A row for each finished run, with its `top1` and `recall` in percent and the settings that name its row.

        Args:
            rule: "final", "last20", "median20" or "best".
            head: "final", "standard" or "posthoc".
        """
        import pandas

        View(rule=rule, head=head)  # which checks them
        tables = find_results(self.folders)
        runs = [(title, run) for title in tables for same in grouped(tables[title]).values() for run in same]
        named = sorted({setting.partition("=")[0] for _, run in runs for setting in run.method.split()[1:]})
        metrics = metrics_of(run for _, run in runs)
        return pandas.DataFrame(
            {
                "protocol": title,
                "cell": run.cell.name,
                "method": run.method.split()[0],
                **{key: run.record["settings"].get(key) for key in named},
                "seed": run.about["seed"],
                **{metric: run.score(rule, metric, head) for metric in metrics},
                "folder": run.path,
            }
            for title, run in runs
            if run.finished
        )


def load(*folders: str | Path) -> Runs:
    """The runs under these folders, or under bench-runs."""
    return Runs([user_path(folder) for folder in folders or [RUNS]])


def names(given: Names) -> list[str]:
    texts = [given] if isinstance(given, str) else given or ()
    return [name.strip() for text in texts for name in text.split(",") if name.strip()]
