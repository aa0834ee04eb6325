"""How a decoding step tells Lingvo's conventions from Ciklo's.

                 Ciklo                                  Lingvo
a cache          [rows, heads, time, dim_per_head]      [time, rows, heads, dim_per_head]
row i's source   i % batch                              i // (rows / batch)
after time_step  per_step_padding                       use_short_seq_opt, per_step_padding
"""

from typing import Any

import tensorflow as tf

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.decoding import caches
from ciklo.core.model import base_layer


def AreLingvos(layer: base_layer.BaseLayer | None, use_short_seq_opt: bool | None = None) -> bool:
  """True for a call with that argument, and under a layer that asks for them or has its search."""
  if use_short_seq_opt is not None:
    return True
  while layer is not None:
    searches = any('batch_major_state' in child.params for child in layer.children.Flatten())
    if searches or getattr(type(layer), 'STEPS_AS_LINGVO', False):
      return True
    layer = layer.parent
  return False


def InOrder(per_step_padding: Any, use_short_seq_opt: Any) -> tuple[Any, Any]:
  """Returns the two, which a call by position may have given the other way round."""
  if isinstance(per_step_padding, bool):
    return use_short_seq_opt, per_step_padding
  return per_step_padding, use_short_seq_opt


def Given(**arguments: Any) -> dict[str, Any]:
  """Leaves out those that are None, which a subclass's method may not take."""
  return {name: value for name, value in arguments.items() if value is not None}


def AfterTime(
  layer: base_layer.BaseLayer, per_step_padding: Any, use_short_seq_opt: bool | None
) -> tuple[list[Any], dict[str, Any]]:
  """Returns the two as positional and named arguments for a child, which may be a user's class."""
  if not AreLingvos(layer, use_short_seq_opt):
    return [per_step_padding], {}
  return [], Given(per_step_padding=per_step_padding, use_short_seq_opt=use_short_seq_opt)


def IsTimeMajor(cache: NestedMap, rows: int | None, heads: int, presumed: bool) -> bool:
  """Tells a cache's layout. `presumed` decides where neither its type nor its shape does."""
  if isinstance(cache, caches.KeyValues):
    return False
  shape = tf.TensorShape(cache.key.shape)
  time_major = shape.is_compatible_with([None, rows, heads, None])
  both = time_major == shape.is_compatible_with([rows, heads, None, None])
  return presumed if both else time_major


def RowsFirst(cache: NestedMap) -> NestedMap:
  """Maps a cache of Lingvo's to one of Ciklo's."""
  return caches.KeyValues({key: tf.transpose(x, [1, 2, 0, 3]) for key, x in cache.items()})


def TimeFirst(cache: NestedMap) -> NestedMap:
  """Maps a cache of Ciklo's to one of Lingvo's."""
  return NestedMap({key: tf.transpose(x, [2, 0, 1, 3]) for key, x in cache.items()})
