"""The support table of the reference, derived from the registry. Run this to rewrite it."""

import re
from pathlib import Path

from tests.examples import EXAMPLES
from xpmetrics._backend import HOST
from xpmetrics._engine.registry import METRICS, find
from xpmetrics._engine.stream import Form, is_distributable, mergeable_needs
from xpmetrics._intake.layout import lay_out
from xpmetrics._intake.rows import Inputs
from xpmetrics._tools.selection import select

PAGE = Path(__file__).parents[1] / "docs" / "reference.md"
TABLE = re.compile(r"(<!-- support table.*?-->\n)(.*?)(<!-- end)", re.DOTALL)
HEADINGS = ["Metric", "Prediction", "Better", "Gradient", "Stream", "Bins", "Dask"]


def cells(name):
    example, entry, arguments = EXAMPLES[name], find(name), ("y_true", "y_pred")
    rows = Form.of(lay_out(HOST, Inputs(*example.inputs()), 0, arguments)).specimen(HOST, arguments)
    classes = {"num_classes": 3} if example.is_text else {}
    plan = (
        select(name, example.options | example.static | classes).choices[0].recipe().planner(rows)
    )
    return [
        f"`{name}`",
        entry.info.prediction,
        {True: "higher", False: "lower", None: ""}[entry.info.greater_is_better],
        "yes" * entry.differentiable,
        "fixed" if len(mergeable_needs(plan)) == len(plan.needs) else "grows",
        "yes" * plan.binnable,
        "yes" * is_distributable(plan),
    ]


def table():
    names = sorted(EXAMPLES, key=lambda name: (METRICS[name].info.prediction, name))
    lines = [HEADINGS, ["---"] * len(HEADINGS), *map(cells, names)]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


if __name__ == "__main__":
    text = TABLE.sub(lambda match: match[1] + table() + match[3], PAGE.read_text("utf-8"))
    PAGE.write_text(text, "utf-8")
