import inspect

import pytest
import sklearn.metrics

import xpmetrics as xm

NAMES = sorted(set(xm.__all__) & set(sklearn.metrics.__all__))


def parameters(function):
    return list(inspect.signature(function).parameters.values())


def test_all_67_names_are_there():
    assert len(NAMES) == 67


@pytest.mark.parametrize("name", NAMES)
def test_signature_starts_as_scikit_learns_and_adds_only_optional_keywords(name):
    # The silhouette's `**kwds` are for distances that it does not offer here.
    given = [x for x in parameters(getattr(sklearn.metrics, name)) if x.kind is not x.VAR_KEYWORD]
    theirs = [each for each in given if each.default != "deprecated"]
    if len(theirs) < len(given):
        # The prediction is optional there only so that its deprecated spelling can stand in.
        theirs[1] = theirs[1].replace(default=inspect.Parameter.empty)
    ours = parameters(getattr(xm, name))

    def describe(each):
        return each.name, each.kind, repr(each.default)

    assert list(map(describe, ours[: len(theirs)])) == list(map(describe, theirs))
    for added in ours[len(theirs) :]:
        assert added.kind is added.KEYWORD_ONLY
        assert added.default is not added.empty
