"""An answer in rows: a CSV file for the command, and a DataFrame for Python."""

from typing import TYPE_CHECKING, Any, NamedTuple

from tailwise.core.outputs import Output
from tailwise.core.progress import log
from tailwise.data.sheets import csv_content

if TYPE_CHECKING:
    import pandas

_FLOATS = ("share", "low", "high", "count", "count_low", "count_high", "chance")
_NUMBERS = dict.fromkeys(_FLOATS, float) | {"predicted": int, "unfamiliar": int}


class Table(NamedTuple):
    header: list[str]
    rows: list[tuple[Any, ...]]

    def saved(self, output: Output | None, *, for_editing: bool = False) -> "Table":
        if output is not None:
            output.write(csv_content(self.header, self.rows, for_editing=for_editing))
            log.info("Wrote %s rows to %s.", f"{len(self.rows):,}", output.path)
        return self

    def frame(self) -> "pandas.DataFrame":
        import pandas

        # As objects first: Arrow's text columns refuse file names that are not valid Unicode.
        frame = pandas.DataFrame(self.rows, columns=self.header, dtype=object)
        return frame.astype({name: kind for name, kind in _NUMBERS.items() if name in self.header})
