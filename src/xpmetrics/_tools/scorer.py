"""A metric as a scorer for scikit-learn, which is imported only to route metadata."""

from importlib import import_module
from typing import Any, Self

import numpy as np

from xpmetrics._engine.metric import Metric, find
from xpmetrics._statistics.questions import value_of
from xpmetrics._tools.selection import OneMetric, given, select
from xpmetrics._types import ArrayLike

_ROUTING = "sklearn.set_config(enable_metadata_routing=True)"


def scorer(metric: OneMetric, **options: Any) -> "Scorer":
    """A metric for scikit-learn's ``scoring=``, with the right sign and response method.

    A loss is negated, so that greater is always better, and an `OperatingPoint` gives its value.
    The estimator is asked for what the metric takes (see `metric_info`):

    - labels and values: ``predict``;
    - probabilities: ``predict_proba``;
    - scores: ``decision_function``, else ``predict_proba``, or a regressor's ``predict``. With
      ``multi_class=``, ``predict_proba`` comes first;
    - log-likelihood ratios, logits and the margins of `hinge_loss`: ``decision_function``. It is
      taken as it is, so a ratio is right only if the classes weighed the same in training.

    ``estimator.classes_`` names the columns, so string labels need no option. Of two classes the
    greater is positive, unless ``pos_label`` names the other, as given or by the metric's default.
    Without ``classes_``, as in an outlier detector, a high score must mean the positive class.

    With metadata routing, ask for weights by ``.set_score_request(sample_weight=True)``. A metric's
    own column, such as ``is_spoof``, needs routing and is asked for already.

    Parameters
    ----------
    metric
        A metric of this library or of `xpmetrics.extend`, its name, or a `functools.partial` of it.
        It must be one figure of merit: no curve, table or plain function.
    **options
        The metric's options. As in `evaluate`, those that a partial has set stay.

    Returns
    -------
    callable
        Of ``(estimator, X, y_true, sample_weight=None)``. It gives a float, and can be pickled.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn.model_selection import cross_val_score
    >>> X = [[1], [2], [4], [3], [5], [6], [1], [2], [3], [4], [5], [6]]
    >>> y = ["fake", "fake", "fake", "real", "real", "real"] * 2
    >>> eer = xm.scorer("equal_error_rate", pos_label="real")
    >>> cross_val_score(LogisticRegression(), X, y, scoring=eer, cv=2).round(2).tolist()
    [-0.33, 0.0]
    """
    found = find(metric)
    if found is None:
        raise TypeError(
            f"{metric!r} is a plain function, whose sign and input are unknown: define it with "
            "xpmetrics.extend, or use scikit-learn's make_scorer"
        )
    if found.greater_is_better is None:
        raise ValueError(f"{found.name} is not one figure of merit, so it cannot rank estimators")
    if found.row_kind_type.follows_truth:
        raise ValueError(f"{found.name} scores points and not true labels, so it makes no scorer")
    for name in _per_row(found):
        if name in options:
            raise TypeError(
                f"{name} has a value per row, so it is no option of a scorer: pass it to "
                f"scikit-learn, and ask for it with .set_score_request({name}=True)"
            )
    (selected,) = select(metric, options)[0].items
    # Check the options now: a search would turn each fold's error into a warning and a NaN.
    found.configure(**selected.options)
    return Scorer(found, selected.options)


class Scorer:
    """What `scorer` makes. Users pickle it, so its attributes must keep their names."""

    def __init__(self, metric: Metric, options: dict[str, Any]) -> None:
        self._metric, self._options = metric, options
        # None makes scikit-learn refuse weights that were passed but neither asked for nor declined
        self._requests: dict[str, bool | str | None] = {
            name: True if name in metric.columns else None for name in _per_row(metric)
        }

    def __repr__(self) -> str:
        options = "".join(f", {name}={value!r}" for name, value in self._options.items())
        return f"scorer({self._metric.name!r}{options})"

    def __call__(
        self,
        estimator: object,
        X: object,
        y_true: ArrayLike,
        sample_weight: ArrayLike | None = None,
        **columns: ArrayLike | None,
    ) -> float:
        """The metric of a fitted estimator on these rows, negated if it is a loss."""
        metric = self._metric
        per_row = given(sample_weight=sample_weight, **columns)
        self._require_known(per_row)
        for name in metric.required_columns:
            if name not in per_row:
                raise TypeError(
                    f"{self} needs {name}=, with a value for each row: scikit-learn passes it on "
                    f"only after {_ROUTING}"
                )
        prediction, implied = self._predict(estimator, X, y_true)
        options = self._options | implied
        return self._signed(metric.function(y_true, prediction, **options, **per_row))

    def set_score_request(self, **requests: bool | str | None) -> Self:
        """Say what scikit-learn is to pass on: True, False, or the name that it goes by there."""
        # Without routing the request would do nothing, and the scores be silently unweighted.
        if not import_module("sklearn").get_config()["enable_metadata_routing"]:
            raise RuntimeError(f"set_score_request needs metadata routing: call {_ROUTING}")
        self._require_known(requests)
        self._routing(requests)  # refuses a bad value
        self._requests = self._requests | requests
        return self

    def get_metadata_routing(self) -> Any:
        """The requests, as scikit-learn's ``MetadataRequest``."""
        return self._routing(self._requests)

    def _accept_sample_weight(self) -> bool:
        """Without routing, a weighted search calls this on each scorer of a dict, unchecked."""
        return True

    # `TunedThresholdClassifierCV` takes these three from a scorer, and predicts the labels itself.

    _sign = 1  # `_score_func` has negated a loss already

    @property
    def _kwargs(self) -> dict[str, Any]:
        return given(pos_label=self._options.get("pos_label"))

    def _score_func(self, y_true: ArrayLike, y_pred: ArrayLike, **keywords: Any) -> float:
        """The signed metric of the labels that one threshold gives."""
        metric, options = self._metric, self._options | keywords
        if metric.prediction != "label":
            raise TypeError(
                f"{self} does not depend on a threshold, so it cannot tune one: take a metric of "
                "predicted labels, such as f1_score"
            )
        options.pop("from_logits", None)
        classes = np.union1d(np.asarray(y_true), np.asarray(y_pred)).tolist()
        return self._signed(metric.function(y_true, y_pred, **options | self._of_labels(classes)))

    def _signed(self, result: Any) -> float:
        value = value_of(result)
        if np.shape(value):
            raise ValueError(
                f"{self} must give one number, but gave shape {tuple(np.shape(value))}: choose "
                "options that give one, such as an average"
            )
        is_a_loss = not self._metric.direction(self._options)
        return 0.0 - float(value) if is_a_loss else float(value)  # never -0.0

    def _of_labels(self, classes: list[Any]) -> dict[str, Any]:
        """The options that tell a metric of labels about these classes.

        They lack `labels`, which would add the classes that a fold lacks to an average.
        """
        is_binary = len(classes) == 2 and self._options.get("average", "binary") == "binary"
        if is_binary and "pos_label" in self._metric.parameters:
            return {"pos_label": self._positive(classes)}
        return {}

    def _routing(self, requests: dict[str, bool | str | None]) -> Any:
        routing = import_module("sklearn.utils.metadata_routing").MetadataRequest(owner=repr(self))
        for name, alias in requests.items():
            routing.score.add_request(param=name, alias=alias)
        return routing

    def _require_known(self, keywords: dict[str, Any]) -> None:
        for name in keywords:
            if name not in self._requests:
                raise TypeError(f"{self} takes {', '.join(self._requests)} per row, but not {name}")

    def _method(self, estimator: object) -> str:
        """The name of the estimator's method whose output suits the metric best."""
        metric, options = self._metric, self._options
        if metric.prediction == "llr" or metric.takes_margins or options.get("from_logits"):
            methods = ["decision_function"]
        elif metric.prediction == "probability":
            methods = ["predict_proba"]
        elif metric.prediction != "score":
            methods = ["predict"]
        elif options.get("multi_class", "raise") != "raise":
            # Down a column, a softmax's logits rank the rows otherwise than its probabilities.
            methods = ["predict_proba", "decision_function"]
        else:
            methods = ["decision_function", "predict_proba"]
            if not hasattr(estimator, "classes_"):  # a classifier's labels are no scores
                methods.append("predict")
        for method in methods:
            if hasattr(estimator, method):
                return method
        raise TypeError(
            f"{self} needs {' or '.join(methods)}, which {type(estimator).__name__} lacks"
        )

    def _predict(self, estimator: Any, X: object, y_true: Any) -> tuple[Any, dict[str, Any]]:
        """The prediction as the metric takes it, and the options that say what its classes are."""
        metric = self._metric
        method = self._method(estimator)
        response = getattr(estimator, method)(X)
        if metric.prediction in ("value", "cluster") or not hasattr(estimator, "classes_"):
            return response, {}
        if method == "predict_proba" and isinstance(response, list):
            return _column_per_output(response, estimator.classes_), {}
        # Only the truth tells two labels of a multilabel problem from two classes.
        if np.shape(y_true)[1:] not in ((), (1,)):
            return response, {}
        classes = np.asarray(estimator.classes_).tolist()
        implied: dict[str, Any] = {}
        if metric.prediction == "label":
            if method == "decision_function":  # only the estimator knows whose logits they are
                won = response.argmax(axis=1) if response.ndim == 2 else (response > 0).astype(int)
                response = np.asarray(classes)[won]
                implied["from_logits"] = False
            return response, implied | self._of_labels(classes)
        if "labels" in metric.parameters and self._options.get("labels") is None:
            implied["labels"] = sorted(classes)
        # A metric that names no positive class takes the whole table, even of two classes.
        if len(classes) != 2 or (
            metric.prediction == "probability"
            and "pos_label" not in metric.parameters
            and np.shape(response)[1:] == (2,)
        ):
            is_sorted = classes == sorted(classes)
            return response if is_sorted else response[:, np.argsort(classes)], implied
        positive = self._positive(classes)
        if "pos_label" in metric.parameters:
            implied["pos_label"] = positive
        # A single decision value is high for the estimator's second class.
        if np.shape(response)[1:] != (2,):
            return response if positive == classes[1] else -response, implied
        own = response[:, classes.index(positive)]
        if method == "predict_proba":
            return own, implied
        return own - response[:, 1 - classes.index(positive)], implied

    def _positive(self, classes: list[Any]) -> Any:
        """Which of two classes is scored."""
        chosen = self._options.get("pos_label")
        if chosen is None:
            parameter = self._metric.parameters.get("pos_label")
            return parameter.default if parameter and parameter.default in classes else max(classes)
        if chosen not in classes:
            raise ValueError(f"pos_label={chosen!r} is not among the estimator's classes {classes}")
        return chosen


def _per_row(metric: Metric) -> tuple[str, ...]:
    """The names of the metric's keywords that take a value for each row."""
    return ("sample_weight", "where", *metric.columns)


def _column_per_output(tables: list[Any], classes: list[Any]) -> Any:
    """The probability of 1 for each output, even one that had a single class in training."""
    columns = []
    for table, own in zip(tables, classes, strict=True):
        if not np.isin(own, (-1, 0, 1)).all() or len(own) > 2:
            raise ValueError(f"each of several outputs must be 0 or 1, but one has classes {own}")
        columns.append(table[:, np.asarray(own) == 1].sum(axis=1))
    return np.stack(columns, axis=1)
