"""Shows tensors as a graph runs. XLA has none of these ops."""

from collections.abc import Callable, Iterable, Sequence
import io
from typing import Any

from absl import logging
import numpy as np
import tensorflow as tf

from ciklo.core.ported.utils import nests
from ciklo.core.state import step_context
from ciklo.core.tensors import checks


def _After(value: Any, fn: Callable[..., None], tensors: Iterable[Any]) -> tf.Tensor:
  """Returns `value`, to be computed after `fn` of the tensors' arrays."""

  def Call(*arrays: np.ndarray) -> bool:
    fn(*arrays)
    return True

  return checks.with_dependencies([tf.numpy_function(Call, list(tensors), tf.bool)], value)


def Log(value: Any, prefix: str, **kwargs: Any) -> tf.Tensor:
  """Returns `value`, and logs the tensors `kwargs` whenever it is computed."""

  def Show(*arrays: np.ndarray) -> None:
    for name, array in zip(kwargs, arrays, strict=True):
      logging.info('%s : %s = %r', prefix, name, array)

  return _After(value, Show, kwargs.values())


def Save(value: Any, filename_prefix: str, **kwargs: Any) -> tf.Tensor:
  """Returns `value`, and writes `<prefix>.<step>.<name>.npy` for each of the tensors `kwargs`."""

  def Write(step: np.ndarray, *arrays: np.ndarray) -> None:
    for name, array in zip(kwargs, arrays, strict=True):
      np.save(content := io.BytesIO(), array)
      with tf.io.gfile.GFile(f'{filename_prefix}.{int(step):08d}.{name}.npy', 'wb') as file:
        file.write(content.getvalue())

  return _After(value, Write, [tf.identity(step_context.GetGlobalStep()), *kwargs.values()])


def Debug(
  tensor: Any,
  message: str = '',
  enabled: bool = True,
  summarize: int = 100,
  more: Sequence[Any] | None = None,
) -> Any:
  """Returns `tensor`, and prints its shape and values, and those of `more`, when it is computed."""
  if not (enabled and tf.is_tensor(tensor)):
    return tensor
  shown = [part for x in (tensor, *(more or [])) for part in (tf.shape(x), x)]
  return checks.with_dependencies([tf.print(message, *shown, summarize=summarize)], tensor)


def LogMultiLines(label: str, lines: str | Sequence[str]) -> None:
  """Logs each line after a label."""
  for line in lines.split('\n') if isinstance(lines, str) else lines:
    logging.info('%s: %s', label, line)


def FindNeeded(endpoints: Any) -> set[str]:
  """Returns the names of the ops that a nest of tensors or ops needs, and of their outputs."""
  needed: set[tf.Operation] = set()
  fresh = {getattr(x, 'op', x) for x in nests.Flatten(endpoints)}
  while fresh:
    needed |= fresh
    fresh = {x for op in fresh for x in (*op.control_inputs, *(y.op for y in op.inputs))} - needed
  return {x.name for op in needed for x in (op, *op.outputs)}
