"""Every public function is documented in full, typed, and listed in the manual."""

import inspect
import re
import typing
from pathlib import Path

import pytest

import xpmetrics as xm
from tests.examples import EXAMPLES
from xpmetrics._engine.metric import METRICS

pytest.importorskip("matplotlib")

MODULES = (xm, xm.losses, xm.extend, xm.plot, xm.adapters)
FUNCTIONS = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in MODULES
    for name in module.__all__
    if name.islower()
}
WITH_FORMULA = [*METRICS, "auc", "asv_error_rates", "predict_labels", "delong", "delong_test"]
# Plain definitions with no source of their own, and one whose source is a standard.
WITHOUT_DOI = {
    *("confusion_matrix", "multilabel_confusion_matrix", "confusion_matrix_at_thresholds"),
    *("metric_at_thresholds", "max_error", "mean_squared_log_error", "root_mean_squared_log_error"),
    *("mean_value", "apcer_bpcer"),
    # Their source has an id in the ACL Anthology instead.
    *("homogeneity_score", "completeness_score", "v_measure_score"),
    "homogeneity_completeness_v_measure",
}
each_function = pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)


def sections(function):
    parts = re.split(r"^(\w+)\n-{3,}\n", inspect.getdoc(function), flags=re.MULTILINE)
    return {"": parts[0], **dict(zip(parts[1::2], parts[2::2], strict=True))}


def described(function):
    entries = re.findall(r"^(\S.*)\n    \S", sections(function)["Parameters"], re.MULTILINE)
    return sorted(name.lstrip("*") for entry in entries for name in entry.split(", "))


@each_function
def test_parameters_result_and_example(function):
    assert described(function) == sorted(inspect.signature(function).parameters)
    assert re.match(r"\S.*\n    \S", sections(function)["Returns"])
    assert ">>>" in sections(function)["Examples"]


def test_the_accumulator_describes_its_parameters():
    for function in (xm.Accumulator, xm.Accumulator.update):
        assert described(function) == sorted(
            inspect.signature(function).parameters.keys() - {"self"}
        )


@pytest.mark.parametrize("name", WITH_FORMULA)
def test_formula_shape_and_source(name):
    found = sections(getattr(xm, name))
    assert "::\n\n    " in found[""]
    assert re.search("shape|scalars", found["Returns"]) or name == "classification_report"
    if name in METRICS.keys() - WITHOUT_DOI:
        assert re.search(r"doi:10\.\d{4,5}/\S+|arXiv:\d{4}\.\d{4,5}", found["References"])


@each_function
def test_no_argument_is_typed_as_any(function):
    for each in inspect.signature(function).parameters.values():
        options = typing.get_args(each.annotation) if "|" in str(each.annotation) else ()
        if each.kind is not each.VAR_KEYWORD:
            assert typing.Any not in (each.annotation, *options), each.name


@pytest.mark.parametrize("name", [name for name, x in EXAMPLES.items() if x.takes("multioutput")])
def test_each_typed_multioutput_is_taken(name):
    function = getattr(xm, name)
    hint = typing.get_type_hints(function)["multioutput"]
    literals = [x for x in typing.get_args(hint) if typing.get_origin(x) is typing.Literal]
    for option in (x for literal in literals for x in typing.get_args(literal)):
        assert function([[1, 2], [3, 5]], [[1, 2], [3, 4]], multioutput=option) is not None


@each_function
def test_its_result_type_is_exported(function):
    kind = inspect.signature(function).return_annotation
    assert not hasattr(kind, "_fields") or getattr(xm, kind.__name__) is kind


def test_the_manual_lists_every_name():
    page = (Path(__file__).parents[2] / "docs" / "api.rst").read_text("utf-8")
    listed = {}
    for module, text in re.findall(r"module:: (\S+)\n(.*?)(?=module::|\Z)", page, re.DOTALL):
        listed.setdefault(module, set()).update(re.findall(r"^   (\w+)$", text, re.MULTILINE))
    for module in (*MODULES, xm.compat.antispoof, xm.compat.brush):
        assert listed[module.__name__] == set(module.__all__)
