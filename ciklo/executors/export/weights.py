"""Chooses the values that an export takes from a checkpoint."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from ciklo.core.base import errors
from ciklo.core.training import averaging
from ciklo.executors.storage import checkpoints


def Open(model: Mapping[str, tf.Variable], prefix: str, ema: bool) -> dict[str, Any]:
  """Returns lazy values by name: with `ema`, the moving average of each variable that has one."""
  stored = checkpoints.OpenFor(prefix, model)
  averages = {name: stored[key] for name in model if (key := name + averaging.SUFFIX) in stored}
  if ema and not averages:
    raise errors.UserError(f'{prefix} holds no moving averages; they need train.ema_decay.')
  return checkpoints.Fit(stored | (averages if ema else {}), model, prefix, whole=False)


def Read(value: Any, name: str, prefix: str) -> np.ndarray:
  """Reads a lazy value, and refuses one that is not finite."""
  array = np.asarray(value)
  if tf.as_dtype(array.dtype).is_floating and not np.isfinite(array).all():
    raise errors.UserError(f'{name} in {prefix} holds a NaN or an infinity.')
  return array
