"""Metrics for frameworks that run the evaluation loop themselves.

Each adapter is a thin layer over `Accumulator`, and imports its framework only when it is called.
"""

from typing import TYPE_CHECKING, Any

from xpmetrics._tools.selection import Metrics
from xpmetrics._types import ArrayLike
from xpmetrics.adapters._trainer import TrainerMetrics

if TYPE_CHECKING:
    from xpmetrics.adapters._nnx import NnxMetric
    from xpmetrics.adapters._torch import TorchMetric

__all__ = ["nnx_metric", "torch_metric", "trainer_metrics"]


def torch_metric(metrics: Metrics, **options: Any) -> "TorchMetric":
    """A `torchmetrics.Metric`, for Lightning or a `MetricCollection`.

    Its ``update(preds, target, where=None, sample_weight=None, ...)`` takes the prediction first,
    as torchmetrics does, but the classes lie on its last axis. Under DDP, ``compute`` gives the
    result of all the ranks' rows, whatever their shares. The state passes through host memory for
    that. As with any metric of torchmetrics, checkpoints hold it after ``persistent(True)``.

    Parameters
    ----------
    metrics, **options
        As in `Accumulator`. The keywords of `torchmetrics.Metric` itself, such as
        ``process_group``, go to that.

    Returns
    -------
    torchmetrics.Metric
        It computes a tensor, or a dict of them for a list or dict of metrics. An `OperatingPoint`
        gives its value, so that it can be logged. Its attribute ``accumulator`` has this process's
        rows, for thresholds and intervals.

    Examples
    --------
    >>> import torch
    >>> auc = xm.adapters.torch_metric("auc")
    >>> auc.update(torch.tensor([0.1, 0.6, 0.5, 0.9]), torch.tensor([0, 0, 1, 1]))
    >>> float(auc.compute())
    0.75
    """
    from xpmetrics.adapters._torch import TorchMetric

    return TorchMetric(metrics, **options)


def nnx_metric(metrics: Metrics, *, like: ArrayLike, **options: Any) -> "NnxMetric":
    """A `flax.nnx.Metric`, for `nnx.MultiMetric` and `nnx.jit`.

    Its ``update(labels=, logits=, where=None, sample_weight=None, ...)`` passes over the keywords
    that are meant for other metrics, and takes the ``mask`` of `nnx.MultiMetric` as a ``where``.
    `mean_value` alone reads ``values=``, such as each row's loss.

    Parameters
    ----------
    metrics, **options
        As in `Accumulator`. Pass ``from_logits=True`` if the prediction holds logits. Under `jit`,
        a rank metric needs ``bins``.
    like
        An example prediction, or its `jax.ShapeDtypeStruct`. If the batches are sharded, it must be
        too, so that the state starts on their devices and a step is compiled only once.

    Returns
    -------
    flax.nnx.Metric
        It computes what its attribute ``accumulator`` does.

    Examples
    --------
    >>> import jax.numpy as jnp
    >>> logits = jnp.array([[2.0, 0.0, 1.0], [0.0, 1.0, 3.0]])
    >>> accuracy = xm.adapters.nnx_metric("accuracy", like=logits, from_logits=True)
    >>> accuracy.update(labels=jnp.array([0, 1]), logits=logits)
    >>> float(accuracy.compute())
    0.5
    """
    from xpmetrics.adapters._nnx import NnxMetric

    return NnxMetric(metrics, like, options)


def trainer_metrics(metrics: Metrics, *, shift: bool = False, **options: Any) -> TrainerMetrics:
    """A ``compute_metrics`` for Hugging Face's `Trainer`, with or without ``batch_eval_metrics``.

    The types and shapes of the Trainer's arrays settle three options, unless you pass them:

    - ``from_logits=True``, if the predictions are floats. Integers are predicted labels.
    - ``ignore_index=-100``, except for a regression with one value for each row.
    - ``axis=None``, which makes each token a row, if the labels are integers with several axes and
      the predictions are either labels too, or have one more axis. With one float for each token,
      pass it yourself.

    Parameters
    ----------
    metrics, **options
        As in `Accumulator`.
    shift
        Score each position against the next token, as a causal language model needs.

    Returns
    -------
    callable
        It gives a dict of Python's numbers. A result with fields has a key for each, so the EER
        gives ``eer`` and ``eer_threshold``.

    Examples
    --------
    >>> compute_metrics = xm.adapters.trainer_metrics("accuracy")
    >>> logits = np.array([[[2.0, 0.0, 1.0], [0.0, 1.0, 3.0], [1.0, 0.0, 0.0]]])
    >>> compute_metrics((logits, np.array([[0, 1, -100]])))
    {'accuracy': 0.5}
    """
    return TrainerMetrics(metrics, shift, options)
