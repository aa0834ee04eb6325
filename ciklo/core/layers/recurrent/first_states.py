"""What a recurrent cell's state holds ahead of the first step."""

from typing import Any

import tensorflow as tf

from ciklo.core.base import errors
from ciklo.core.config import hyperparams
from ciklo.core.state import randomness


def _Params(method: str, seed: int | None) -> hyperparams.Params:
  p = hyperparams.Params()
  p.Define('method', method, "'zeros' or 'random_normal'.")
  p.Define('seed', seed, "Replaces the cell's random_seed for the draws.")
  return p


class RNNCellStateInit:
  """The values of a cell's `zero_state_init_params`."""

  @staticmethod
  def Zeros() -> hyperparams.Params:
    """Every value is 0."""
    return _Params('zeros', None)

  @staticmethod
  def RandomNormal(seed: int | None = None) -> hyperparams.Params:
    """Standard normal values in training, and zeros in evaluation."""
    return _Params('random_normal', seed)


def DefaultRNNCellStateInit() -> hyperparams.Params:
  """Returns `RNNCellStateInit.Zeros()`."""
  return RNNCellStateInit.Zeros()


def InitRNNCellState(
  shape: Any,
  init: hyperparams.Params | None = None,
  dtype: tf.DType | None = None,
  name: str | None = None,
  is_eval: bool = False,
) -> tf.Tensor:
  """Returns one tensor of a first state. Its random numbers are keyed by `name`."""
  init, dtype = DefaultRNNCellStateInit() if init is None else init, dtype or tf.float32
  if init.method not in ('zeros', 'random_normal'):
    raise errors.UserError(
      f'the first state of {name or "a cell"} has the method {init.method!r}; it has to be '
      "'zeros' or 'random_normal'."
    )
  if init.method == 'zeros' or is_eval:
    return tf.zeros(shape, dtype)
  return tf.cast(randomness.Normal(shape, randomness.NextSeed(init.seed, name or 'state')), dtype)
