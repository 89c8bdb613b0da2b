"""`state_dict` and `load_state_dict`."""

import io
from functools import partial

import numpy as np
import pytest

import xpmetrics as xm
from tests.examples import ALL_EXAMPLES, CLASSES
from tests.tools.streams.rows import assert_same, cut, fed, in_one_call, metric_of, rows_of
from tests.tools.streams.saved_states import FOLDER, KINDS, empty, halves

each_kind = pytest.mark.parametrize("kind", KINDS)


def through_a_file(state):
    file = io.BytesIO()
    np.savez(file, **state)
    return dict(np.load(io.BytesIO(file.getvalue())))


def uninterrupted(kind):
    return fed(empty(kind), halves(kind)).compute()


def state_of(kind):
    return fed(empty(kind), halves(kind)[:1]).state_dict()


@each_kind
@pytest.mark.parametrize("version", [1, 2])
def test_a_file_of_each_version_opens_and_goes_on(kind, version):
    with np.load(FOLDER / f"version{version}-{kind}.npz") as file:
        resumed = empty(kind).load_state_dict(file)
    assert_same(fed(resumed, halves(kind)[1:]).compute(), uninterrupted(kind))


@pytest.mark.parametrize("example", ALL_EXAMPLES, ids=str)
def test_every_metric_resumes_and_merges(example):
    classes = {"num_classes": CLASSES} if example.is_text else {}
    start, rows = xm.Accumulator(metric_of(example), **classes), rows_of(example)
    first, second, third = cut(rows, 10, 30)
    resumed = start.load_state_dict(through_a_file(fed(start, [first]).state_dict()))
    found = fed(start, [third]).merge(fed(resumed, [second])).compute()
    assert_same(found, in_one_call(metric_of(example), rows))


@each_kind
@pytest.mark.never("jit")
@pytest.mark.parametrize("saved_there", [True, False], ids=["from", "to"])
def test_a_state_moves_between_libraries(backend, kind, saved_there):
    before, after = (backend.array, np.asarray)[:: 1 if saved_there else -1]
    first, second = halves(kind)
    state = fed(empty(kind), [first], before).state_dict()
    assert all(type(x) is np.ndarray and x.dtype.kind in "biuf" for x in state.values())
    resumed = empty(kind).load_state_dict({key: backend.array(x) for key, x in state.items()})
    found = fed(resumed, [second], after).compute()
    assert_same(
        found if saved_there else backend.to_numpy(found), uninterrupted(kind), backend.rtol
    )


@pytest.mark.parametrize("saved_with_x64", [False, True])
def test_jax_loses_no_digits_with_x64_on_or_off(saved_with_x64):
    jax = pytest.importorskip("jax")
    step = jax.jit(lambda stream, values: stream.update(None, values))
    with jax.enable_x64(saved_with_x64):
        state = step(xm.Accumulator("mean_value"), np.float32([2.0**40, 1])).state_dict()
    with jax.enable_x64(not saved_with_x64):
        resumed = xm.Accumulator("mean_value").load_state_dict(jax.device_put(state))
        assert step(resumed, np.float32([-(2.0**40), 0])).compute() == 0.25


def test_a_loaded_state_is_the_carry_of_a_scan():
    jax = pytest.importorskip("jax")
    batches = {name: x.reshape(4, 5, *x.shape[1:]) for name, x in halves("logits")[1].items()}
    resumed = empty("logits").load_state_dict(state_of("logits"))
    stream = jax.lax.scan(lambda so_far, rows: (so_far.update(**rows), None), resumed, batches)[0]
    assert_same(stream.compute(), uninterrupted("logits"), 1e-6)


@each_kind
def test_neither_side_keeps_a_reference(kind):
    stream = fed(empty(kind), halves(kind))
    state = stream.state_dict()
    resumed = empty(kind).load_state_dict(state)
    for array in state.values():
        array[...] = 0
    for each in (stream, resumed):
        assert_same(each.compute(), uninterrupted(kind))


def test_metrics_are_matched_by_name_and_options_in_any_order():
    metrics = {str(k): partial(xm.top_k_accuracy_score, k=k) for k in (1, 2)}
    metrics |= {"auc": partial(xm.roc_auc_score, multi_class="ovr"), "hinge": xm.hinge_loss}
    rows = KINDS["logits"][2]
    state = fed(xm.Accumulator(metrics), [rows]).state_dict()
    renamed = dict(zip("abcd", reversed(metrics.values()), strict=True))
    found = xm.Accumulator(renamed).load_state_dict(state).compute()
    assert_same(found, in_one_call(renamed, rows))


def scaled_error(xp, truth, pred, scale):
    return scale * xp.abs(truth - pred)


def test_metrics_of_your_own_are_matched_by_their_definition():
    def defined(term, name="error"):
        return xm.extend.from_means(name, term, greater_is_better=False)

    def reloaded(saved, loaded):
        state = xm.Accumulator(saved).update([0.0], [2.0]).state_dict()
        return xm.Accumulator(loaded).load_state_dict(state).compute()

    one, five = (defined(partial(scaled_error, scale=scale)) for scale in (1, 5))
    assert reloaded({"a": one, "b": five}, {"b": five, "a": one}) == {"a": 2, "b": 10}
    lambdas = {"a": defined(lambda xp, y, p: p), "b": defined(lambda xp, y, p: y)}
    for saved, loaded, message in [
        (one, five, "lacks error"),
        ("mean_value", defined(lambda xp, y, p: y, "mean_value"), "lacks mean_value"),
        (lambdas, lambdas, "name them apart"),
    ]:
        with pytest.raises(ValueError, match=message):
            reloaded(saved, loaded)


def test_a_pytrees_leaves_are_keyed_by_metric():
    jax = pytest.importorskip("jax")
    names, rows = ["mean_squared_error", "mean_absolute_error"], KINDS["sums"][2]
    leaves = jax.tree.leaves(fed(xm.Accumulator(names), [rows]))
    template = xm.Accumulator(names[::-1], like=rows["y_pred"])
    restored = jax.tree.unflatten(jax.tree.structure(template), leaves)
    assert_same(restored.compute(), in_one_call(names, rows), 1e-6)


def test_a_state_of_no_rows():
    state = through_a_file(empty("exact").state_dict())
    found = fed(empty("exact").load_state_dict(state), halves("exact")).compute()
    assert_same(found, uninterrupted("exact"))


def test_bad_values_seen_on_a_device_are_saved_too():
    jax = pytest.importorskip("jax")
    stream = jax.jit(xm.Accumulator("mean_value").update)(None, np.array([np.nan]))
    with pytest.raises(ValueError, match="NaN"):
        xm.Accumulator("mean_value").load_state_dict(stream.state_dict()).compute()


@each_kind
def test_each_missing_key_and_each_truncated_array_is_named(kind):
    state = state_of(kind)
    for key in state:
        with pytest.raises(ValueError, match=f"lacks the key '{key}'"):
            empty(kind).load_state_dict({name: x for name, x in state.items() if name != key})
        with pytest.raises(ValueError, match=f"'{key}' is truncated"):
            empty(kind).load_state_dict(state | {key: state[key][:-1]})


def test_a_newer_version_is_refused():
    with pytest.raises(ValueError, match=r"version 3.*upgrade"):
        empty("sums").load_state_dict(state_of("sums") | {"version": np.array([3])})


@pytest.mark.parametrize(
    ("metrics", "keywords", "message"),
    [
        (["log_loss"], {"group_count": 2}, "also holds roc_auc_score"),
        (["log_loss", "roc_auc_score", "cllr"], {"group_count": 2}, "lacks cllr"),
        (["log_loss", "roc_auc_score"], {"group_count": 2, "max_fpr": 0.5}, "max_fpr=0.5"),
        (["log_loss", "roc_auc_score"], {"group_count": 2, "class_weight": [1, 2]}, "class_weight"),
        (["log_loss", "roc_auc_score"], {"group_count": 2, "bins": 8}, "bins=None"),
        (["log_loss", "roc_auc_score"], {"group_count": 2, "axis": None}, "axis=0"),
        (["log_loss", "roc_auc_score"], {"group_count": 3}, "group_count=2"),
    ],
)
def test_other_metrics_or_options_are_named(metrics, keywords, message):
    with pytest.raises(ValueError, match=message):
        xm.Accumulator(metrics, **keywords).load_state_dict(state_of("groups"))


@pytest.mark.parametrize("bins", [None, 16])
def test_the_leaves_have_the_names_of_the_saved_arrays(bins):
    jax = pytest.importorskip("jax")
    metrics = ["log_loss", "pearson_corrcoef", "roc_auc_score"]
    stream = xm.Accumulator(metrics, bins=bins).update([0, 1, 1], [0.2, 0.7, 0.4], [1, 2, 3])
    names = {path[0].key for path, _ in jax.tree.leaves_with_path(stream)}
    only_for_jax = {name for name in names if name.startswith("seal-") or "-derivative_" in name}
    assert names - only_for_jax == stream.state_dict().keys() - {"version", "header"}
