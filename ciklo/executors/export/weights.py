"""Chooses the values that an export takes from a checkpoint."""

from collections.abc import Mapping
import dataclasses
from typing import Any

import numpy as np
import tensorflow as tf

from ciklo.core.base import errors
from ciklo.core.layers import pruned
from ciklo.core.state import lazy
from ciklo.core.state import variables
from ciklo.core.training import averaging
from ciklo.executors.storage import checkpoints


@dataclasses.dataclass
class _Masked(lazy.Array):
  """A pruned weight. Lingvo's checkpoints, and averages of several, lack its zeros."""

  weight: Any
  mask: Any

  def __post_init__(self) -> None:
    self.shape, self.dtype = self.weight.shape, self.weight.dtype

  def Read(self, box: lazy.Box) -> np.ndarray:
    weight, mask = lazy.Read(self.weight, box), lazy.Read(self.mask, box)
    return np.where(mask == 0, 0, weight * mask).astype(self.dtype)


def Open(model: Mapping[str, tf.Variable], prefix: str, ema: bool) -> dict[str, Any]:
  """Returns lazy values by name: with `ema`, the moving average of each variable that has one."""
  stored = checkpoints.OpenFor(prefix, model)
  averages = {name: stored[key] for name in model if (key := name + averaging.SUFFIX) in stored}
  if ema and not averages:
    raise errors.UserError(f'{prefix} holds no moving averages; they need train.ema_decay.')
  values: dict[str, Any] = checkpoints.Fit(
    stored | (averages if ema else {}), model, prefix, whole=False
  )
  for one in pruned.Among(model.values()):
    name, mask = variables.SpecOf(one.weight).name, variables.SpecOf(one.mask).name
    values[name] = _Masked(values[name], values[mask])
  return values


def Read(value: Any, name: str, prefix: str) -> np.ndarray:
  """Reads a lazy value, and refuses one that is not finite."""
  array = np.asarray(value)
  if tf.as_dtype(array.dtype).is_floating and not np.isfinite(array).all():
    raise errors.UserError(f'{name} in {prefix} holds a NaN or an infinity.')
  return array
