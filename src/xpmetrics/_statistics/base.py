"""Statistics: the summaries of the rows that a metric's formula is computed from.

A metric's `Plan` lists some statistics. The engine builds the value of each from the rows, and
calls the formula with those values. It knows a statistic only through the attributes and methods
below, so a new kind needs no change to the engine.

Choosing a base class
---------------------
- The mean of a term for each row needs no new class: use `sums.Sum`.
- A summary of fixed size, for which two parts of the rows give that of the whole: subclass
  `Mergeable`. It then runs block by block, by group, on Dask, and in a stream of constant memory.
- Something read from the sorted scores: write a `questions.Question` for `sweep.FromSweep`.
- Anything else: subclass `Statistic`, or pass a function to `FromAllRows`. It gets all the rows at
  once, so a stream has to keep them.

Decorate the class with `@spec`, and make its options hashable fields. Equal statistics are built
only once for the metrics that read the rows alike. A plan is cached and outlives its call, so a
statistic must not keep anything of the rows.

What `build` gets
-----------------
`Samples`, whose arrays have been checked and decoded by the plan's `Reader`:

    truth, pred    (*batch, rows) or (*batch, rows, columns)
    weight         (*batch, rows) in float64, and 0 at masked rows; None if there are no weights
    keep           (*batch, rows), false at masked rows; None if there is no mask

The batch axes hold independent problems, called slices: the caller's models, and then groups or
resamples. Any array may have a length of 1 on a batch axis, to be broadcast. An input with just one
column arrives without that axis.

Masked rows are still there, because shapes must not depend on values. A decoder for arithmetic,
such as `decoders.finite`, puts a harmless number in them, but `decoders.score` may leave NaN.
Neither a masked row nor a row of weight 0 may change the value. These methods see to that:

    samples.total(x)            the weighted sum over the rows of finite values
    samples.mass()              the total weight
    samples.only_live(x, fill)  x with `fill` at such rows: for a maximum, or if x may be infinite
    samples.weight_or_mask      the values to give to `ops.scatter_add`

Compute with `samples.ops` and `samples.xp` alone. Do not branch on a value or select with a mask:
that waits for a GPU, and fails under a JAX trace. `ops.runner.if_free` allows such a shortcut where
it costs nothing.

What `build` gives
------------------
For a `Mergeable`, a float64 array or a named tuple of them. Each has the shape `(*batch, ...)` with
every batch axis at its full length, which `samples.per_slice` ensures, and no axis of rows. The
samples may be one block, batch, chunk or group of the rows. If none of their rows counts, they must
give a value that changes nothing in `merge`, even when it meets another such value. So leave
division to the formula. Other statistics may give whatever their formula takes.

An example
----------
    class PinballSums(NamedTuple):
        loss: Array  # (*batch,)
        weight: Array  # (*batch,)

    @spec
    class Pinball(Mergeable):
        level: float
        value_type = PinballSums

        def build(self, samples: Samples) -> PinballSums:
            error = samples.truth - samples.pred
            loss = samples.xp.maximum(self.level * error, (self.level - 1) * error)
            return PinballSums(samples.total(loss), samples.mass())

One that counts errors should also define `unseen_rows`.

If to merge is not to add
-------------------------
Then define `merge`, and for intervals `reweighed`, which merges many parts at once under random
weights. Most such values are sums in a scale that follows the rows. For a log-sum-exp, held as a
`peak` and the `total` of `exp(x - peak)`, bring all the parts to one scale and then weigh the sums:

    def reweighed(self, parts: LogSumExp, weights: UnitWeights) -> LogSumExp:
        xp = weights.ops.xp
        peak = weights.largest(parts.peak)  # (*batch, 1), from (*batch, units)
        scale = xp.where(parts.total > 0, xp.exp(parts.peak - peak), 0.0)  # a part may be empty
        total = weights.total(parts.total * scale)  # (*batch, resamples)
        return LogSumExp(weights.for_each(peak), total)

`units.TotalError` and `moments.Spread` are whole examples.
"""

from collections.abc import Callable
from typing import Any, ClassVar, Literal

from xpmetrics._backend import Backend, map_leaves
from xpmetrics._intake.samples import Samples
from xpmetrics._intake.spec import spec
from xpmetrics._statistics.reweighing import ResultForm, UnitWeights


class Statistic:
    """A description of a summary of the rows. `build` computes its value.

    The defaults suit one that needs all the rows at once, and that handles batch axes.
    """

    # Where it can run.

    # Whether it is a `Mergeable`. Subclass that rather than setting this.
    mergeable = False
    # Whether each row's part in it can be worked out without the other rows, so that the rows may
    # stay on different machines. That holds for a `Mergeable`, and for most sweeps.
    by_row = False
    # For one that is not `by_row`: whether Dask is to collect the rows on one worker and build it
    # there. With neither attribute, the metric refuses Dask arrays.
    gathered = False
    # Whether groups or resamples can be one more batch axis, so that one `build` serves many.
    stackable = True
    # Whether it is the most extreme value of the rows, which rows yet unseen may always exceed.
    is_extreme = False
    # Whether it defines `noise_alone`.
    has_noise_floor = False

    # Ways to save work. All are optional.

    # The inputs, taken as any floats, in which a bad value is sure to make the `total` of this
    # statistic's value NaN or infinite. On the host, a finite total then stands in for their
    # checks: see `Reading.without_checks`.
    checks: tuple[Literal["truth", "pred"], ...] = ()
    # Whether it leaves the prediction's columns to a primitive that takes them in pieces by itself.
    # Blocks of rows then need not shrink to fit the cache as the columns grow in number.
    spares_columns = False
    # A `staticmethod` to apply to the samples before `build`. It runs once for all the statistics
    # that name the same function.
    prepare: Callable[[Samples], Samples] | None = None

    # Only `FromSweep` sets these: the function that says what to sort, and the `Question` to ask of
    # the sorted scores. They take the place of `build`.
    problems: Any = None
    question: Any = None

    @property
    def cells(self) -> int:
        """About how many numbers one slice's value holds, or 0 if they are only a few.

        Override it if that follows an option, such as the number of classes. It decides how many
        rows go into a block, and how many groups or resamples are built at a time.
        """
        return 0

    def prepared(self, samples: Samples) -> Samples:
        """Return the samples as `build` expects them, that is after any `prepare`."""
        return samples if self.prepare is None else self.prepare(samples)

    def build(self, samples: Samples) -> Any:
        """Compute the value for these rows. The module's docstring has the shapes and the rules."""
        raise NotImplementedError

    def merge(self, ops: Backend, a: Any, b: Any) -> Any:
        """Combine the values of two disjoint sets of rows into the value of all those rows.

        Only a `Mergeable` has this. The result has the shapes of `a` and `b`. Parts are merged in
        any order and grouping, which must change no more than the rounding.
        """
        raise NotImplementedError

    def unseen_rows(self, ops: Backend, value: Any, squared: Any, result: ResultForm) -> list[Any]:
        """Return what one more row would add to `value`, for each kind that might be the worst.

        An interval allows for such a row even if the sample has none, as for a miss of a system
        that has missed nothing. `squared` is the value under the squares of the rows' weights, from
        which `typical_weight` gives the row its weight. Only a value of plain sums can have any.
        """
        return []

    def noise_alone(self, ops: Backend, resampled: Any, value: Any) -> Any:
        """For a metric that is a distance from perfection, which noise alone makes positive.

        Return the `resampled` value less the flaws of the observed `value`, so that the metric of
        it shows how large a perfect system's would be.
        """
        raise NotImplementedError


class Mergeable(Statistic):
    """A statistic of fixed size that can be built from parts of the rows, and then merged.

    By default, to merge is to add array by array.
    """

    mergeable = by_row = True
    # The class of the named tuple that `build` returns, or None if it returns one array. A stream
    # reads its annotations to give each array a name in its state, before it has seen any rows. A
    # field may be another named tuple.
    value_type: ClassVar[type | None] = None
    # Whether it holds only whole numbers if the rows have no weights. Those add up exactly.
    counts_rows = False

    @property
    def additive(self) -> bool:
        """Whether to merge is to add. A stream then keeps what rounding drops from each sum."""
        return type(self).merge is Mergeable.merge

    def for_whole_slices(self, rows: int) -> Statistic:
        """Return the statistic to build when each slice has just `rows` rows, all of them at hand.

        Its value will not be merged, so a subclass may give a cheaper one that suits its formula.
        """
        return self

    def merge(self, ops: Backend, a: Any, b: Any) -> Any:
        return map_leaves(lambda x, y: x + y, a, b)

    def reweighed(self, parts: Any, weights: UnitWeights) -> Any:
        """Merge the values of many units of rows, each under its weight, for each resample.

        `parts` has a last batch axis of units, and the result has one of resamples in its place.
        """
        if not self.additive:
            name = type(self).__name__
            raise NotImplementedError(f"{name} has its own merge, so it needs its own reweighed")
        return map_leaves(weights.total, parts)


@spec
class FromAllRows(Statistic):
    """The result of `compute(samples, *options)` on all the rows at once, such as a curve."""

    compute: Callable[..., Any]
    options: tuple[Any, ...] = ()
    stackable = False

    def build(self, samples: Samples) -> Any:
        return self.compute(samples, *self.options)


# The samples themselves, for a formula that does all its own work.
SAMPLES = FromAllRows(lambda samples: samples)
