"""Writing a table. In each format, a user's names stay text, whatever characters they hold."""

import csv
import html
import io
import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any

from xpmetrics._tools.tables.grids import Entry, Figure, Grid, Name, PairedEntry, as_name

Cell = Name | Figure


def _printable(text: str) -> str:
    """With spaces for line breaks, and for the characters that would steer a terminal."""
    return "".join(" " if unicodedata.category(x) in ("Cc", "Zl", "Zp") else x for x in text)


def _writer(
    escape: Callable[[str], str], number: Callable[[str], str], best: str
) -> Callable[[Cell], str]:
    """A function that writes a cell. In the template `best`, `#` stands for the value."""

    def write(cell: Cell) -> str:
        if isinstance(cell, Name):
            return escape(_printable(cell.text))
        value = best.replace("#", number(cell.value)) if cell.is_best else number(cell.value)
        return value if cell.limits is None else f"{value} [{', '.join(map(number, cell.limits))}]"

    return write


def _width(text: str) -> int:
    """The columns that the text takes on a screen."""
    visible = (x for x in text if not unicodedata.combining(x))
    return sum(1 + (unicodedata.east_asian_width(x) in "WF") for x in visible)


def _aligned(grid: Grid, write: Callable[[Cell], str]) -> list[list[list[str]]]:
    """The header and then each block, with each cell padded to the width of its column."""
    cells: list[Sequence[Sequence[Cell]]] = [[grid.header], *grid.blocks]
    blocks = [[list(map(write, line)) for line in block] for block in cells]
    lines = [line for block in blocks for line in block]
    widths = [max(3, *map(_width, column)) for column in zip(*lines, strict=True)]

    def padded(text: str, at: int) -> str:
        padding = " " * (widths[at] - _width(text))
        return text + padding if at < grid.names else padding + text

    return [[[padded(x, at) for at, x in enumerate(line)] for line in block] for block in blocks]


def for_terminal(grid: Grid) -> str:
    (header,), *blocks = _aligned(grid, _writer(str, str, "*#"))
    rule = ["-" * _width(x) for x in header]
    lines = [header, rule, *(line for block in blocks for line in block)]
    return "\n".join([*("  ".join(line) for line in lines), *filter(None, [grid.note]), ""])


# Markdown

# An underscore between two letters or digits means nothing, so `roc_auc_score` stays readable.
_MARKDOWN_SPECIAL = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")


def as_markdown(grid: Grid) -> str:
    write = _writer(lambda x: _MARKDOWN_SPECIAL.sub(r"\\\g<0>", x), str, "**#**")
    (header,), *blocks = _aligned(grid, write)
    dashes = ["-" * (_width(x) - 1) for x in header]
    rule = [f":{x}" if at < grid.names else f"{x}:" for at, x in enumerate(dashes)]
    lines = [header, rule, *(line for block in blocks for line in block)]
    table = "".join(f"| {' | '.join(line)} |\n" for line in lines)
    return f"{table}\n{grid.note}\n" if grid.note else table


# LaTeX

# pdfLaTeX reads accented Latin letters, but has Greek ones and some signs only in formulas.
_SIGNS = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ≤≥≈∞"
_COMMANDS = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega leq geq approx "
    "infty"
)
_LATEX_SPECIAL = str.maketrans(
    {sign: f"$\\{name}$" for sign, name in zip(_SIGNS, _COMMANDS.split(), strict=True)}
    | {x: f"\\{x}" for x in "&%$#_{}"}
    | {x: f"{{{x}}}" for x in "[]*-`'"}  # which would be an argument of `\\`, or form a ligature
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r"\texttt{\char34}",
    }
)


def _latex_number(number: str) -> str:
    if number == "nan":
        return "--"
    digits, _, power = number.partition("e")
    written = digits.replace("inf", r"\infty").replace(",", "{,}")
    return f"${written}\\times10^{{{int(power)}}}$" if power else f"${written}$"


def as_latex(grid: Grid) -> str:
    write = _writer(lambda x: x.translate(_LATEX_SPECIAL), _latex_number, r"{\boldmath#}")
    blocks = ["".join(f"{' & '.join(x)} \\\\\n" for x in block) for block in _aligned(grid, write)]
    columns = "l" * grid.names + "r" * (len(grid.header) - grid.names)
    body = "\\midrule\n".join(blocks)
    note = f"% {grid.note}\n" if grid.note else ""
    return (
        f"{note}\\begin{{tabular}}{{{columns}}}\n\\toprule\n{body}\\bottomrule\n\\end{{tabular}}\n"
    )


# HTML


def as_html(grid: Grid) -> str:
    # A notebook would take the text between two dollar signs for a formula.
    write = _writer(
        lambda x: html.escape(x).replace("$", "<span>$</span>"), html.escape, "<b>#</b>"
    )

    def line(cells: Sequence[Cell], tag: str) -> str:
        sides = ["left" if at < grid.names else "right" for at in range(len(cells))]
        written = (
            f'<{tag} style="text-align: {side}">{write(cell)}</{tag}>'
            for cell, side in zip(cells, sides, strict=True)
        )
        return f"<tr>{''.join(written)}</tr>\n"

    caption = f"<caption>{html.escape(grid.note)}</caption>\n" if grid.note else ""
    bodies = (
        f"<tbody>\n{''.join(line(x, 'td') for x in block)}</tbody>\n" for block in grid.blocks
    )
    return (
        f"<table>\n{caption}<thead>\n{line(grid.header, 'th')}</thead>\n{''.join(bodies)}</table>\n"
    )


# CSV

_OF_COMPARISON = ("baseline", "difference", "difference_low", "difference_high", "pvalue")


def as_csv(entries: Sequence[Entry], differences: Sequence[PairedEntry]) -> str:
    """A line for each entry. With comparisons, it is repeated for each one that it has."""
    comparisons: dict[tuple[Any, ...], list[tuple[Any, ...]]] = {}
    for system, baseline, group, metric, *numbers in differences:
        comparisons.setdefault((system, group, metric), []).append((baseline, *numbers))
    further = _OF_COMPARISON if differences else ()
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow([*Entry._fields, *further])
    for entry in entries:
        for comparison in comparisons.get(entry[:3], [(None,) * len(further)]):
            writer.writerow(map(_no_formula, (*entry, *comparison)))
    return text.getvalue()


def _no_formula(value: Any) -> Any:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    if value is None or isinstance(value, int | float):
        return value
    text = as_name(value).replace("\r", "\n")  # which the writer quotes
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
