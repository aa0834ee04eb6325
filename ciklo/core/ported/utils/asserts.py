"""Further checks. In a step each fails the job as `checks.Check` does, under XLA too."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from ciklo.core.base import errors
from ciklo.core.ported.builders import meta
from ciklo.core.ported.utils import nests
from ciklo.core.state import step_context
from ciklo.core.tensors import checks
from ciklo.core.tensors import shapes


def Assert(
  condition: Any, data: Sequence[Any], summarize: int | None = None, name: str | None = None
) -> tf.Operation | None:
  """Checks a scalar. A job's message has the Python values among `data`, but no tensor's."""
  context = step_context.Current()
  if context is None or not context.reachable:
    return tf.debugging.Assert(condition, data, summarize, name)
  items = data if isinstance(data, (list, tuple)) else [data]
  told = ' '.join(str(x) for x in items if isinstance(x, (str, int, float)))
  return checks.Check(condition, told or checks.Where(f'{name or "Assert"} failed'))


def _Comparison(relation: str) -> Callable[..., tf.Operation | None]:
  def Compare(
    x: Any,
    y: Any,
    message: str | None = None,
    summarize: int | None = None,
    name: str | None = None,
  ) -> tf.Operation | None:
    return checks.Compare(relation, x, y, message or name, summarize)

  Compare.__doc__ = f'Checks that `tf.{relation}(x, y)` holds everywhere.'
  return Compare


assert_greater, assert_greater_equal = _Comparison('greater'), _Comparison('greater_equal')
assert_less, assert_less_equal = _Comparison('less'), _Comparison('less_equal')


def assert_between(x: Any, l: Any, r: Any, *args: Any, **kwargs: Any) -> Any:  # noqa: E741
  """Checks that `l <= x < r` everywhere. The other arguments are those of `assert_less`."""
  x = tf.convert_to_tensor(x)
  low = assert_greater_equal(x, tf.cast(l, x.dtype), *args, **kwargs)
  high = assert_less(x, tf.cast(r, x.dtype), *args, **kwargs)
  return tf.group([op for op in (low, high) if op is not None])


def assert_same_dim0(xs: Sequence[Any], msg: str = '', name: str | None = None) -> Any:
  """Checks that the first axes of some tensors have one size."""
  sizes = [shapes.GetShape(x, 1)[0] for x in xs]
  return checks.assert_equal(sizes, sizes[0], msg or name or checks.Where('first axes differ'))


def assert_even_divide(denorm: Any, num: Any) -> tf.Operation | None:
  """Checks that `num` divides `denorm` without a remainder."""
  denorm, num = tf.convert_to_tensor(denorm), tf.convert_to_tensor(num)
  if not (denorm.dtype.is_integer and num.dtype.is_integer):
    raise ValueError(f'assert_even_divide takes integers, not {denorm.dtype} and {num.dtype}.')
  return checks.assert_equal(denorm % num, 0, checks.Where('a division leaves a remainder'))


def AssertIdShape(expected_ids_shape_pattern: Any, ids_shape: Any, *args: Any) -> tf.Tensor:
  """Returns a shape vector, after checking it against a pattern and against the shapes `args`."""
  others = expected_ids_shape_pattern, *args
  pending = [checks.assert_shape_match(ids_shape, other) for other in others]
  return checks.with_dependencies(pending, tf.convert_to_tensor(ids_shape))


def HasAtLeastRank(tensor: Any, expected_rank: Any) -> tf.Tensor:
  """Returns `tensor` after checking that it has no fewer axes."""
  rank = shapes.GetRank(tensor)
  if tf.is_tensor(rank) or tf.is_tensor(expected_rank):
    return checks.with_dependencies([assert_greater_equal(rank, expected_rank)], tensor)
  if rank < expected_rank:
    raise shapes.RankError(f'Expected at least {expected_rank} axes, got {rank}.')
  return tf.convert_to_tensor(tensor)


def CheckShapes(shapes: Any) -> None:
  """Raises unless it gets a tuple of `tshape.Shape`s, or of nests of them."""
  if not isinstance(shapes, tuple) or not all(
    isinstance(x, meta.Shape) for x in nests.Flatten(shapes)
  ):
    raise errors.Refused(f'expected a tuple of tshape.Shape, got {shapes}.')


def HasSameShape(x: Any, ref: Any) -> tf.Tensor:
  """Returns `x` after checking that it has the shape of `ref`."""
  return shapes.HasShape(x, shapes.GetShape(ref))
