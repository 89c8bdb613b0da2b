import numpy as np
import pytest

import xpmetrics as xm

xr = pytest.importorskip("xarray")

RNG = np.random.default_rng(0)
DIMS, COORDS = ("time", "lat", "lon"), {"lat": [10, 20, 30]}
TRUTH, PRED = (xr.DataArray(x, COORDS, DIMS) for x in RNG.normal(size=(2, 4, 3, 3)))
ERROR = float(((TRUTH - PRED) ** 2).mean())

TOOLS = {
    "call": lambda a, b: xm.mean_squared_error(a, b, axis=None),
    "evaluate": lambda a, b: xm.evaluate(["mse"], a, b, axis=None)["mse"],
    "stream": lambda a, b: xm.Accumulator("mse", axis=None).update(a, b).compute(),
    "items": lambda a, b: xm.mean_over_items("mse")(a, b),
    "groups": lambda a, b: xm.by_group("mse", a, b, groups=a > 9, axis=None).values[0],
    "interval": lambda a, b: xm.bootstrap("mse", a, b, axis=None).estimate,
    "losses": lambda a, b: xm.losses.squared_error(a, b, axis=None).mean(),
    "compare": lambda a, b: -xm.compare("mse", a, a, b, axis=None).difference,
    "table": lambda a, b: xm.results_table("mse", a, {"x": a, "y": b}, axis=None).columns["value"][
        1
    ],
}


@pytest.mark.parametrize("tool", TOOLS.values(), ids=TOOLS)
def test_read_by_position_and_refused_in_another_order(tool):
    assert tool(TRUTH, PRED) == pytest.approx(ERROR)
    with pytest.raises(ValueError, match="in another order: call"):
        tool(TRUTH, PRED.transpose("time", "lon", "lat"))
    with pytest.raises(ValueError, match="coordinates of 'lat' in another order"):
        tool(TRUTH, PRED.sortby("lat", ascending=False))


def test_weights_go_along_their_own_dimension_or_are_refused():
    weight = np.cos(np.deg2rad(TRUTH.lat))
    with pytest.raises(ValueError, match=r"would go along \('lon',\)"):
        xm.mean_squared_error(TRUTH, PRED, sample_weight=weight, axis=None)
    found = xm.mean_squared_error(
        TRUTH, PRED, sample_weight=weight.broadcast_like(TRUTH), axis=None
    )
    assert found == pytest.approx(float(((TRUTH - PRED) ** 2).weighted(weight).mean()))


def test_a_coordinate_of_dates_as_groups():
    days = xr.DataArray(np.array(["2024-01-02", "2024-01-01"] * 2, "M8[ns]"), dims="time")
    found = xm.by_group("mse", TRUTH[:, 0, 0], PRED[:, 0, 0], groups=days)
    assert found.ids.tolist() == days.data[1::-1].tolist()


def test_lazy_data_stays_lazy():
    pytest.importorskip("dask.array")
    truth, pred = TRUTH.chunk(time=2), PRED.chunk(time=2)
    assert xm.mean_squared_error(truth, pred, axis=None).compute() == pytest.approx(ERROR)
    assert xm.bootstrap("mse", truth, pred, axis=None).compute().estimate == pytest.approx(ERROR)
    with pytest.raises(ValueError, match="in another order"):
        xm.mean_squared_error(truth, pred.transpose("time", "lon", "lat"), axis=None)


def test_jax_data_gives_a_jax_result():
    jax = pytest.importorskip("jax")
    pred = xr.DataArray(jax.numpy.asarray(PRED.data), dims=DIMS)
    for name in ("call", "stream"):
        assert isinstance(TOOLS[name](TRUTH, pred), jax.Array)


def test_the_fits_and_the_embeddings():
    label, vectors = np.arange(40) % 4, RNG.normal(size=(40, 5))
    labelled = xr.DataArray(label, dims="row"), xr.DataArray(vectors, dims=("row", "feature"))
    assert xm.evaluate_pairs("auc", *labelled) == xm.evaluate_pairs("auc", label, vectors)
    fitted = xm.fit_llr(labelled[0] > 1, labelled[1][:, 0])
    wanted = xm.fit_llr(label > 1, vectors[:, 0])(vectors[:, 0])
    np.testing.assert_array_equal(fitted(labelled[1][:, 0]), wanted)


def test_an_input_with_fewer_dimensions_must_lie_along_the_samples():
    labels, logits = xr.DataArray([1, 2, 0], dims="row"), np.eye(3)[[1, 2, 0]]
    logits = xr.DataArray(logits, dims=("row", "class"))
    assert xm.accuracy_score(labels, logits, from_logits=True) == 1
    for call in (
        lambda: xm.accuracy_score(labels, logits.T, from_logits=True),
        lambda: xm.accuracy_score(labels, logits.T, from_logits=True, axis=None),
        lambda: xm.mean_squared_error(logits, logits, sample_weight=logits[0]),
        lambda: xm.by_group("mse", logits, logits, groups=logits[0]),
    ):
        with pytest.raises(ValueError, match=r"by position it would go along"):
            call()


def test_weights_of_square_items_beside_pooled_metrics():
    both = xm.Accumulator({"pooled": "mse", "each": xm.mean_over_items("mse")}, axis=None)
    found = both.update(TRUTH[:3], PRED[:3], xr.DataArray([1, 0, 0], dims="time")).compute()
    assert list(found.values()) == pytest.approx([float(((TRUTH - PRED)[0] ** 2).mean())] * 2)
