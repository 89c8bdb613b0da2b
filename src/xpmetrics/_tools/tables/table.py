"""The result of `results_table`."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from xpmetrics._intake import options
from xpmetrics._tools.tables import formats, grids
from xpmetrics._tools.tables.grids import Entry, Grid, PairedEntry


class ResultsTable:
    """Systems by metrics, from `results_table`. It shows itself in a terminal and in a notebook."""

    def __init__(
        self,
        entries: Sequence[Entry],
        differences: Sequence[PairedEntry],
        directions: Mapping[Any, bool | None],
        confidence_level: float | None,
    ) -> None:
        self._entries, self._differences = entries, differences
        self._directions, self._level = directions, confidence_level

    @property
    def columns(self) -> dict[str, list[Any]]:
        """Equal lists, for a dataframe, with a place for each system, group and metric.

        They are ``system``, ``group`` (None for all the rows), ``metric``, ``rows``, ``value``,
        ``threshold``, ``low`` and ``high``. A number that does not apply is None.
        """
        return {name: [getattr(x, name) for x in self._entries] for name in Entry._fields}

    @property
    def comparisons(self) -> dict[str, list[Any]]:
        """The same for each comparison, which is a system's value less its baseline's.

        They are ``system``, ``baseline``, ``group``, ``metric``, ``difference``, ``low``, ``high``
        and ``pvalue``. The p-values have Holm's correction, and the intervals do not.
        """
        return {name: [getattr(x, name) for x in self._differences] for name in PairedEntry._fields}

    def to_text(self, format: Literal["markdown", "latex", "csv", "html"] = "markdown") -> str:
        """The table as text. LaTeX needs the package booktabs, and CSV keeps every digit.

        Parameters
        ----------
        format
            ``"markdown"``, ``"latex"``, ``"csv"`` or ``"html"``.
        """
        options.one_of("format", format, "markdown", "latex", "csv", "html")
        if format == "csv":
            return formats.as_csv(self._entries, self._differences)
        write = {
            "markdown": formats.as_markdown,
            "latex": formats.as_latex,
            "html": formats.as_html,
        }
        return "\n".join(map(write[format], self._grids()))

    def __repr__(self) -> str:
        return "\n".join(map(formats.for_terminal, self._grids())).rstrip()

    def _repr_html_(self) -> str:
        return self.to_text("html")

    def _grids(self) -> list[Grid]:
        found = [grids.of_entries(self._entries, self._directions, self._level)]
        if self._differences:
            found.append(grids.of_differences(self._differences, self._level))
        return found
