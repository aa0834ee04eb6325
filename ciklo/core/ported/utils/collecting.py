"""Losses and metrics that layers hand to their task past the results of `FProp`."""

import contextlib
from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base import errors
from ciklo.core.ported.utils import thread_state
from ciklo.core.state import accumulator
from ciklo.core.state import step_context

_LOSS_CONTEXTS, _SUMMARY_LISTS = thread_state.ThreadLocalStack(), thread_state.ThreadLocalStack()
_SUMMARY_COLLECTION = 'tpu_summary_tensors'


class _Sum(accumulator.Accumulator):
  def DefaultValue(self) -> tf.Tensor:
    return tf.constant(0.0)


class AuxLossContext:
  """Gathers the losses that layers add, for the code that opened it to put into its own.

  The executor adds none of them. It does add those of `py_utils.AddAuxLoss`, which do not show
  here. The scalars from inner loops and recomputed blocks come as one sum.
  """

  def __init__(self, reentrant: bool = False) -> None:
    self._reentrant = reentrant
    self._losses: list[tf.Tensor] = []
    self._graph, self._step = tf.compat.v1.get_default_graph(), step_context.Current()
    # An inner loop carries a loss out as an effect of the step, or else in an accumulator.
    self._name, self._sum = f'AuxLossContext at {id(self):#x}', _Sum()
    self._inner_dtype: tf.DType | None = None

  @classmethod
  def Current(cls) -> Self | None:
    """Returns the innermost one that is open, if any."""
    return _LOSS_CONTEXTS.Top()

  def AddLoss(self, loss: Any) -> None:
    """Adds a loss."""
    if tf.compat.v1.get_default_graph() is self._graph:
      self._losses.append(loss)
      return
    self._inner_dtype = tf.convert_to_tensor(loss).dtype
    if self._step:
      step_context.AddAuxLoss(self._name, loss)
    else:
      self._sum.SetValue(self._sum.GetValue() + tf.cast(loss, tf.float32))

  @property
  def aux_losses(self) -> list[tf.Tensor]:
    """The losses so far."""
    if self._inner_dtype and tf.compat.v1.get_default_graph() is self._graph:
      effects = self._step.effects if self._step else {}
      total = effects.pop((step_context.Effect.LOSS, self._name), self._sum.GetValue())
      self._losses.append(tf.cast(total, self._inner_dtype))
      self._inner_dtype, self._sum = None, _Sum()
    return self._losses

  aux_loss_tensors = aux_losses

  def __enter__(self) -> Self:
    if _LOSS_CONTEXTS.stack and not self._reentrant:
      raise errors.Refused('no re-entry: an AuxLossContext within another needs reentrant=True.')
    self._graph, self._step = tf.compat.v1.get_default_graph(), step_context.Current()
    _LOSS_CONTEXTS.stack.append(self)
    return self

  def __exit__(self, *unused: object) -> None:
    _LOSS_CONTEXTS.stack.pop()
    self._losses = self.aux_losses  # Takes the inner sum out of the step, which would add it again.


class _SummaryName(str):
  """Marks those of a step's scalars that `AddTpuSummaryTensor` has added."""


def SanitizeScopeKey(key: str) -> str:
  """Returns a path such as `_blocks[0]` as the name `blocks_0`."""
  return key.removeprefix('_').translate({ord('['): '_', ord(']'): None})


def TpuSummaryTensorContext() -> contextlib.AbstractContextManager[Any]:
  """Within it, the summary tensors are only those that it has added."""
  return _SUMMARY_LISTS.Pushed([])


def _Listed() -> list[Any]:
  return _SUMMARY_LISTS.Top(tf.compat.v1.get_collection_ref(_SUMMARY_COLLECTION))


def _OfStep() -> dict[str, tf.Tensor]:
  step = None if _SUMMARY_LISTS.stack else step_context.Current()
  scalars = step.Recorded(step_context.Effect.SCALAR) if step else {}
  return {name: x for name, x in scalars.items() if isinstance(name, _SummaryName)}


def AddTpuSummaryTensor(name: str, value: Any, weight: Any = 1.0) -> None:
  """Keeps a scalar for `GetTpuSummaryTensors`. A job also reports it as a summary."""
  name = f'{name}/{SanitizeScopeKey(tf.get_current_name_scope())}'
  if (step := step_context.Current()) and not _SUMMARY_LISTS.stack:
    step.Record(
      step_context.Effect.SCALAR, _SummaryName(name), step_context.Weighted(value, weight)
    )
  else:
    _Listed().append((name, (value, tf.convert_to_tensor(weight))))


def GetTpuSummaryTensors() -> dict[str, tuple[Any, Any]]:
  """Returns the (value, weight) pairs that were added, by `<name>/<name scope>`."""
  pairs = {str(name): (tf.math.divide_no_nan(x[0], x[1]), x[1]) for name, x in _OfStep().items()}
  return pairs if step_context.Current() and not _SUMMARY_LISTS.stack else dict(_Listed())


def ClearTpuSummaryTensors() -> None:
  """Forgets them."""
  _Listed().clear()
  if step := step_context.Current():
    for name in _OfStep():
      del step.effects[step_context.Effect.SCALAR, name]
