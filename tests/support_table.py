"""The support table of the reference, derived from the registry. Run this to rewrite it."""

import re
from pathlib import Path

from tests.examples import EXAMPLES
from xpmetrics._backend import HOST
from xpmetrics._engine.metric import METRICS
from xpmetrics._engine.plan import UNBOUNDED
from xpmetrics._intake.layout import lay_out
from xpmetrics._intake.outline import Outline
from xpmetrics._intake.row_format import RowFormat
from xpmetrics._intake.rows import Inputs

PAGE = Path(__file__).parents[1] / "docs" / "reference.md"
TABLE = re.compile(r"(<!-- support table.*?-->\n)(.*?)(<!-- end)", re.DOTALL)
HEADINGS = ["Metric", "Prediction", "Better", "Range", "Gradient", "Stream", "Bins", "Dask"]


def cells(name):
    example, metric = EXAMPLES[name], METRICS[name]
    row_format = RowFormat.of(lay_out(HOST, Inputs(*example.inputs()), 0, metric.arguments))
    options = example.options | example.static | ({"num_classes": 3} if example.is_text else {})
    rows = row_format.example_rows(HOST, metric.arguments, metric.columns)
    plan = metric.configure(**options).plan(Outline.of(rows))
    low, high = (
        f"{end:g}".replace("inf", "∞").replace("-", "\N{MINUS SIGN}") for end in metric.range
    )
    return [
        f"`{name}`",
        metric.prediction,
        {True: "higher", False: "lower", None: ""}[metric.greater_is_better],
        "" if metric.range == UNBOUNDED else f"{low} to {high}",
        "yes" * metric.differentiable,
        "fixed" if all(each.mergeable for each in plan.statistics) else "grows",
        "yes" * plan.binnable,
        "one worker"
        if any(each.gathered for each in plan.statistics)
        else "yes" * all(each.by_row for each in plan.statistics),
    ]


def table():
    names = sorted(EXAMPLES, key=lambda name: (METRICS[name].prediction, name))
    lines = [HEADINGS, ["---"] * len(HEADINGS), *map(cells, names)]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


if __name__ == "__main__":
    text = TABLE.sub(lambda match: match[1] + table() + match[3], PAGE.read_text("utf-8"))
    PAGE.write_text(text, "utf-8")
