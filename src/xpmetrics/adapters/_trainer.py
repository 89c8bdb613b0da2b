"""An accumulator as the `compute_metrics` of Hugging Face's Trainer, which is never imported."""

import sys
from collections.abc import Iterator
from typing import Any

import array_api_compat

from xpmetrics._backend import NativeArray
from xpmetrics._intake import options as checks
from xpmetrics._tools.selection import Metrics
from xpmetrics._tools.streams.accumulator import Accumulator, selection_of

_PADDING = -100  # of the labels, by the Trainer and by its data collators


class TrainerMetrics:
    """What `trainer_metrics` makes."""

    def __init__(self, metrics: Metrics, shift: bool, options: dict[str, Any]) -> None:
        self._metrics, self._options, self._shift = metrics, options, checks.flag("shift", shift)
        # This checks the names and options now, not after the first epoch.
        self._selection = selection_of(Accumulator(metrics, **options))
        self._so_far: Accumulator | None = None
        self._open_loaders = 0

    def __call__(self, prediction: Any, compute_result: bool = True) -> dict[str, Any]:
        """Take all the rows, or a batch of them. `compute_result` marks the last batch."""
        so_far, self._so_far = self._so_far, None  # so that an error leaves no rows behind
        if (open_loaders := _open_loaders()) != self._open_loaders:
            so_far, self._open_loaders = None, open_loaders
        for predicted, labels in _batches(prediction[0], prediction[1]):
            self._refuse_unclear_columns(predicted, labels)
            so_far = so_far or Accumulator(self._metrics, **self._options_for(predicted, labels))
            so_far = self._updated(so_far, predicted, labels)
        if not compute_result or so_far is None:
            self._so_far = so_far
            return {}
        found = so_far.compute()
        by_key = {self._selection.items[0].key: found} if self._selection.single else found
        return dict(entry for key, value in by_key.items() for entry in _entries(str(key), value))

    def _options_for(self, predicted: NativeArray, labels: NativeArray) -> dict[str, Any]:
        """The caller's options, and those that the types and shapes imply."""
        items, implied = self._selection.items, dict[str, Any]()
        if _holds_floats(predicted) and any(item.takes("from_logits") for item in items):
            implied["from_logits"] = True
        has_sequences = labels.ndim > 1 and labels.shape[1] > 1
        is_regression = all(item.metric and item.metric.prediction == "value" for item in items)
        # Only sequences are padded, so a regression's one value for each row may well be -100.
        if self._selection.ignore_index is None and (has_sequences or not is_regression):
            implied["ignore_index"] = _PADDING
        if has_sequences and (self._shift or _are_tokens(predicted, labels)):
            implied["axis"] = None
        return implied | self._options

    def _refuse_unclear_columns(self, predicted: NativeArray, labels: NativeArray) -> None:
        """A float for each cell of the labels may be for a token, or for a column of its own.

        A model with several labels or outputs has float labels and no padding. Other such input
        needs `axis`.
        """
        has_a_float_each = labels.ndim > 1 and predicted.shape == labels.shape
        if not has_a_float_each or self._shift or "axis" in self._options:
            return
        if _are_tokens(predicted, labels) or labels.shape[1] == 1:
            return
        if not _holds_floats(labels) or (labels == _PADDING).any():
            raise ValueError(
                f"the predictions and the labels both have shape {tuple(labels.shape)}: pass "
                "axis=None if each cell is a token, or axis=0 for several labels or outputs"
            )

    def _updated(self, so_far: Accumulator, predicted: NativeArray, labels: Any) -> Accumulator:
        if not self._shift:
            return so_far.update(labels, predicted)
        if labels.ndim != 2:
            raise ValueError(
                f"shift=True needs labels of shape (sequences, tokens), not {tuple(labels.shape)}"
            )
        # The labels move, as to cut the last position off the logits would copy them all.
        xp, length = array_api_compat.array_namespace(labels), labels.shape[1]
        has_next = xp.arange(length, device=array_api_compat.device(labels)) < length - 1
        return so_far.update(xp.roll(labels, -1, axis=1), predicted, where=has_next[None, :])


def _open_loaders() -> int:
    """How many data loaders Accelerate has begun and not ended.

    The Trainer does not say which batch is the first. But an evaluation that is cut off, as by
    Ctrl-C, leaves its loader open, so this number tells the batches of the next one from its own.
    """
    accelerate = sys.modules.get("accelerate.state")
    return 0 if accelerate is None else len(accelerate.GradientState().dataloader_references)


def _batches(predicted: Any, labels: Any) -> Iterator[tuple[NativeArray, NativeArray]]:
    """The predictions and the labels: one pair, or a list with `eval_do_concat_batches=False`."""
    pairs = zip(predicted, labels, strict=True) if type(labels) is list else [(predicted, labels)]
    for own_predicted, own_labels in pairs:
        if isinstance(own_labels, tuple | list):
            raise TypeError(
                f"the Trainer gave {len(own_labels)} arrays of labels, as for a model with several "
                "heads: call this from a compute_metrics of your own, on (logits, labels) of one"
            )
        # A model's logits come before its other outputs, such as hidden states.
        is_several = isinstance(own_predicted, tuple | list)
        yield own_predicted[0] if is_several else own_predicted, own_labels


def _are_tokens(predicted: NativeArray, labels: NativeArray) -> bool:
    """Whether there are integer labels, and for each a predicted label or a row of logits."""
    is_a_class_each = predicted.ndim > labels.ndim or not _holds_floats(predicted)
    return is_a_class_each and not _holds_floats(labels)


def _holds_floats(x: NativeArray) -> bool:
    return "float" in str(x.dtype)


def _entries(key: str, result: Any) -> Iterator[tuple[str, Any]]:
    """A result as flat pairs of a name and Python's numbers, which the Trainer writes as JSON."""
    parts = result._asdict() if hasattr(result, "_asdict") else result
    if not isinstance(parts, dict):
        yield key, result.tolist() if hasattr(result, "tolist") else result
        return
    for field, part in parts.items():
        yield from _entries(key if field == "value" else f"{key}_{field}", part)
