"""A metric as an object, with its options, and the registry of the built-in ones."""

import inspect
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import KW_ONLY, dataclass
from functools import cached_property, partial
from operator import itemgetter
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar, cast

from xpmetrics._backend import BoundedCache, Key, NoKey, key_of_options, listening
from xpmetrics._engine import names
from xpmetrics._engine.plan import UNBOUNDED, Plan, Planner, Range
from xpmetrics._intake import options as checks
from xpmetrics._intake.classes import require_sorted
from xpmetrics._intake.decisions import Decision
from xpmetrics._intake.layout import RowKind
from xpmetrics._intake.lookalikes import UNLABELLED, may_be_unlabelled
from xpmetrics._intake.outline import Outline
from xpmetrics._intake.rows import Inputs, input_names

Prediction: TypeAlias = Literal["label", "score", "llr", "probability", "value", "cluster"]

_configured: "BoundedCache[ConfiguredMetric]" = BoundedCache(256)


@dataclass(eq=False, repr=False)
class Metric:
    """What is known of a metric before any call. The tools and the support table read this."""

    name: str
    # It takes the truth, the prediction, the columns, the shared keywords and the options.
    function: Callable[..., Any]
    planner: Callable[..., Planner]  # of those options, which it checks
    prediction: Prediction = "value"
    _: KW_ONLY
    greater_is_better: bool | None = None
    # If the options decide which way is better: that, from the options. See `direction`.
    direction_of: Callable[[Mapping[str, Any]], bool | None] | None = None
    range: Range = UNBOUNDED
    # Whether the value changes when one class's weights are all scaled alike. If not, the bootstrap
    # may keep the size of each class.
    depends_on_shares: bool = True
    differentiable: bool = False
    columns: tuple[str, ...] = ()  # its own keywords that have a value per row
    has_optional_columns: bool = False  # they are flags, and one that is left out is all true
    # The tools take those beside any metric, and pass them to a plain function that names them.
    shares_columns: bool = False
    # Its samples are queries, which its planner's `row_kind` makes. It can do without `query=`.
    by_query: bool = False
    row_kind_type: type[RowKind] = RowKind  # which lays its inputs out
    masks_cells: bool = False  # a masked array's cell is left out alone, rather than with its row
    labels_only_name_columns: bool = False  # its `labels` neither picks classes nor orders a result
    takes_margins: bool = False  # the size of a decision value matters, not only its rank
    ignores_truth: bool = False  # so it may be None
    # Picks out the option that may be an array of a backend, even a traced one.
    array_option: Callable[[Mapping[str, Any]], Any] | None = None
    definition: Any = None  # the functions of a user's metric, by which a saved state knows it

    @property
    def key_parts(self) -> str | NoKey:
        """A user's metric has none, as its functions may read values that change between calls."""
        return NoKey()

    @cached_property
    def parameters(self) -> Mapping[str, inspect.Parameter]:
        return inspect.signature(self.function).parameters

    @cached_property
    def arguments(self) -> tuple[str, str]:
        """What it calls the truth and the prediction."""
        truth, pred, *_ = self.parameters
        return truth, pred

    @cached_property
    def option_names(self) -> list[str]:
        """Its parameters that have no value per row. `axis` and `ignore_index` are among them."""
        per_row = input_names(self.arguments, self.columns)
        return [name for name in self.parameters if name not in per_row]

    @cached_property
    def options_in(self) -> Callable[[Mapping[str, Any]], tuple[Any, ...]]:
        """The function that picks the options' values out of the arguments of a call."""
        return itemgetter(*self.option_names)

    @cached_property
    def _pick_arrays(self) -> Callable[[Mapping[str, Any]], tuple[Any, ...]]:
        return itemgetter(*input_names(self.arguments, self.columns))

    def inputs_in(self, given: Mapping[str, Any]) -> Inputs:
        """The arrays among the arguments of a call."""
        truth, pred, weight, keep, *others = self._pick_arrays(given)
        columns = dict(zip(self.columns, others, strict=True))
        inputs = Inputs(truth, pred, weight, keep, columns, given["ignore_index"])
        return inputs.truth_optional() if self.ignores_truth else inputs

    def arrays_in(self, given: Mapping[str, Any]) -> tuple[Any, ...]:
        """The `arrays` of `inputs_in(given)`. They are as given, unless the truth is missing."""
        return self.inputs_in(given).arrays if self.ignores_truth else self._pick_arrays(given)

    @property
    def required_columns(self) -> tuple[str, ...]:
        return () if self.by_query or self.has_optional_columns else self.columns

    def direction(self, options: Mapping[str, Any]) -> bool | None:
        """Whether greater is better under these options."""
        return self.greater_is_better if self.direction_of is None else self.direction_of(options)

    @cached_property
    def transforms_logits(self) -> bool:
        """Whether its planner takes `from_logits`. Ranks and labels need no transform."""
        return "from_logits" in inspect.signature(self.planner).parameters

    def configure(self, decision: Decision | None = None, /, **given: Any) -> "ConfiguredMetric":
        """With these options, `axis` and `class_weight`, and its defaults for the others."""
        defaults = {name: self.parameters[name].default for name in self.option_names}
        for name in given.keys() - defaults.keys():
            raise TypeError(f"{self.name}() got an unexpected keyword argument {name!r}")
        options = defaults | given
        for name, value in options.items():
            if value is inspect.Parameter.empty:
                raise TypeError(f"{self.name}() is missing the required argument {name!r}")
        return self.with_options(options, decision)

    def with_options(
        self, given: Mapping[str, Any], decision: Decision | None = None
    ) -> "ConfiguredMetric":
        """`given` holds every option, and may hold more. `decision` is what a tool knows.

        The options are checked once, and the result is found again by their values and types.
        """
        values = self.options_in(given)
        key = key_of_options((self.key_parts, decision, *values))
        if key is None:
            return self._checking(values, decision)
        if (configured := _configured.get(key)) is None:
            warnings: list[Any] = []
            with listening(warnings):
                # Copies, as the caller may later change a list that the planner closes over.
                configured = self._checking(*deepcopy((values, decision)))
            if not warnings:  # else the next call must give them too
                configured = configured._replace(key=Key([key]))
                _configured.put(key, configured)
        return configured

    def _checking(self, values: tuple[Any, ...], decision: Decision | None) -> "ConfiguredMetric":
        """Take out the shared keywords, and let the metric's planner check the others."""
        options = dict(zip(self.option_names, values, strict=True))
        axis, class_weight = options.pop("axis"), options.pop("class_weight", None)
        from_logits, ignore_index = (
            options.pop("from_logits", None),
            options.pop("ignore_index", None),
        )
        if from_logits is None and "from_logits" not in self.parameters:
            planner = self.planner(**options)
        else:
            from_logits = from_logits is not False and checks.flag("from_logits", from_logits)
            transforms = {"from_logits": from_logits} if self.transforms_logits else {}
            planner, options["from_logits"] = self.planner(**options, **transforms), from_logits
        if ignore_index is not None:
            options["ignore_index"] = ignore_index
        if self.labels_only_name_columns and from_logits and decision is None:
            require_sorted(options["labels"], self.arguments[1])
        if self.prediction == "label" and (from_logits or decision):
            decision = self._with_own_options(decision or Decision(), options)
        if self.by_query:
            row_kind = cast(Any, planner).row_kind(axis)
        else:
            row_kind = self.row_kind_type(axis, frozenset([self.masks_cells]))
        return ConfiguredMetric(self, planner, options, row_kind, class_weight, decision)

    def scored_class(self, options: Mapping[str, Any]) -> Any:
        """The label that one score per row speaks for. None stands for the greater."""
        is_unused = self.prediction == "label" and options.get("average", "binary") != "binary"
        if is_unused or "pos_label" not in self.parameters:
            return None
        return options.get("pos_label", self.parameters["pos_label"].default)

    def _with_own_options(self, decision: Decision, options: Mapping[str, Any]) -> Decision:
        """What a tool knows of the prediction, with what this metric's options add to it."""
        own = {name: options.get(name) for name in ("from_logits", "labels", "num_classes")}
        if decision.pos_label is None:
            own["pos_label"], own["is_own_pos_label"] = self.scored_class(options), True
        known: dict[str, Any] = {name: value for name, value in own.items() if value is not None}
        return decision._replace(**known)


class ConfiguredMetric(NamedTuple):
    """A metric with its options set, ready for any rows."""

    metric: Metric
    planner: Planner
    options: Mapping[str, Any] = {}
    row_kind: RowKind = RowKind()
    class_weight: Any = None
    decision: Decision | None = None  # for a metric of labels that may be given scores
    key: Key | None = None  # by which its plans are found again; None if they must not be kept

    @property
    def key_parts(self) -> tuple[Any, ...] | Key:
        """All that its plans follow from, beside the rows. See `key_of`."""
        parts = self.metric, self.options, self.row_kind, self.class_weight, self.decision
        return parts if self.key is None else self.key

    @property
    def ignore_index(self) -> Any:
        return self.options.get("ignore_index")

    @property
    def array_options(self) -> list[Any]:
        """Those that may be arrays of a backend, or lists or dicts of them."""
        pick = self.metric.array_option
        return [self.class_weight] if pick is None else [self.class_weight, pick(self.options)]

    def plan(self, rows: Outline) -> Plan:
        """The metric's own plan, or for a metric of labels one that first makes them of scores."""
        for name in self.metric.required_columns:
            if name not in dict(rows.columns):
                raise TypeError(f"{self.metric.name} needs {name}=, with a value for each row")
        if self.class_weight is not None:
            rows = rows._replace(has_class_weight=True)
        rows = rows.as_logits(bool(self.options.get("from_logits")))
        if self.decision is not None and (decided := self.decision.on(rows)) is not None:
            plan = self.planner(decided.rows)
            return plan._replace(reader=decided.reader(plan.reader))
        plan = self.planner(rows)
        if self.metric.prediction == "label" and may_be_unlabelled(rows, plan.reader.pred):
            return plan._replace(reader=plan.reader._replace(lookalike=UNLABELLED))
        return plan

    def range(self, plan: Plan) -> Range:
        return plan.range or self.metric.range

    def depends_on_shares(self, plan: Plan) -> bool:
        declared = plan.depends_on_shares
        return self.metric.depends_on_shares if declared is None else declared


MakesPlanner = TypeVar("MakesPlanner", bound=Callable[..., Planner])

METRICS: dict[str, Metric] = {}
_BY_FUNCTION: dict[int, Metric] = {}  # by identity, as a caller's function may not be hashable


class LibraryMetric(Metric):
    """One of this library's own. Its name settles what it does, so its plans can be kept."""

    @property
    def key_parts(self) -> str:
        return self.name


class _BuiltIn(LibraryMetric):
    """One that is in the registry, where the tools find it."""

    def __reduce__(self) -> tuple[Any, ...]:
        return find, (self.name,)


def planner_of(
    function: Callable[..., Any],
    prediction: Prediction,
    *,
    known_as: Callable[..., Any] | None = None,
    **traits: Any,
) -> Callable[[MakesPlanner], MakesPlanner]:
    """Make a metric of a function that calls `measure`, and of the decorated one, which plans it.

    `traits` are fields of `Metric`. It is `known_as` a public function that takes no rows.
    """

    def register(planner: MakesPlanner) -> MakesPlanner:
        public = known_as or function
        metric = _BuiltIn(public.__name__, function, planner, prediction, **traits)
        METRICS[metric.name] = _BY_FUNCTION[id(function)] = _BY_FUNCTION[id(public)] = metric
        return planner

    return register


def metric_of(function: Any) -> Metric:
    """For a built-in metric's function. Any other metric stands for itself."""
    return _BY_FUNCTION.get(id(function), function)


def find(metric: Any) -> Metric | None:
    """The object for a metric, its name or a partial of it; None for a user's plain function."""
    while isinstance(metric, partial):
        metric = metric.func
    if isinstance(metric, str):
        return METRICS[names.resolve(metric, METRICS).name]
    if not callable(metric):
        raise TypeError(f"a metric is a function or its name, not {metric!r}")
    return metric if isinstance(metric, Metric) else _BY_FUNCTION.get(id(metric))


def options_of(metric: Any) -> dict[str, Any]:
    """The keywords of a partial, or of nested ones, of which the outer wins."""
    return {**options_of(metric.func), **metric.keywords} if isinstance(metric, partial) else {}


class MetricInfo(NamedTuple):
    """What a metric is. `greater_is_better` is None for curves, tables and pairs of ratios."""

    name: str
    greater_is_better: bool | None
    prediction: Prediction


def metric_info(metric: str | Callable[..., Any]) -> MetricInfo:
    """A metric's name, whether greater is better, and what it takes as a prediction.

    Parameters
    ----------
    metric
        A metric of this library or of `xpmetrics.extend`, its name, or a `functools.partial` of it.

    Returns
    -------
    MetricInfo
        ``prediction`` is ``"label"``, ``"score"`` (anything that ranks), ``"llr"`` (a natural
        log-likelihood ratio), ``"probability"``, ``"value"`` or ``"cluster"`` (a label whose name
        means nothing). ``greater_is_better`` is None where the result is not one figure of merit.

    Examples
    --------
    >>> xm.metric_info("log_loss")
    MetricInfo(name='log_loss', greater_is_better=False, prediction='probability')
    """
    found = find(metric)
    if found is None:
        raise ValueError(f"{metric!r} is not a metric of (y_true, y_pred) from xpmetrics")
    return MetricInfo(found.name, found.direction(options_of(metric)), found.prediction)
