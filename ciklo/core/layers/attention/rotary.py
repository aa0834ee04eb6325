"""Rotary positions, and the ways to stretch them over a longer context."""

import math
from typing import Any

import numpy as np
import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import carried
from ciklo.core.config import hyperparams
from ciklo.core.model import base_layer
from ciklo.core.tensors import shapes

_STRETCH = ['factor', 'original_length', 'slow_turns', 'fast_turns']
_FIELDS_OF = {None: [], 'linear': ['factor'], 'llama3': _STRETCH, 'yarn': [*_STRETCH, 'truncate']}


class RotaryPositionalEmbeddingLayer(base_layer.BaseLayer):
  """Turns channel i and channel i + dim / 2 by an angle that grows with the position.

  The product of two such vectors depends on their distance alone (Su et al., 2021).
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('embedding_dim', 0, 'Channels of a head; an even number.')
    p.Define('min_timescale', 1, 'Positions for each radian of the fastest pair.')
    p.Define('max_timescale', 10_000, 'What that approaches for the slowest pair.')
    p.Define(
      'scaling',
      None,
      "Which pairs are slowed: with 'linear' all (Chen et al., 2023), and with 'llama3' (Dubey et "
      "al., 2024) or 'yarn' (Peng et al., 2023) the slow ones.",
    )
    p.Define('factor', 1.0, 'How many times slower they turn.')
    p.Define('original_length', 0, 'The context before it was stretched.')
    p.Define('slow_turns', 1.0, 'A pair that turns less often within that is slowed in full.')
    p.Define('fast_turns', 32.0, 'One that turns more often is left as it is.')
    p.Define('truncate', True, 'YaRN: whether those two bounds are widened to whole pairs.')
    p.Define('magnitude', 1.0, 'Factor on the output.')
    unused = 'Leave it out; in Lingvo it only makes a variable that nothing reads.'
    carried.Refused(p, unused, trainable_scaling=False, frequency_scaling=False)
    carried.Hints(p, 'A rotation has no learned scale.', trainable_scaling_init=1.0)
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p, check, defaults = self.params, self.check, self.Params()
    if check.Integer('embedding_dim') % 2:
      check.Fail('embedding_dim', 'even')
    check.Number('max_timescale', check.Number('min_timescale', ends='(]'), ends='(]')
    own = _FIELDS_OF[check.Choice('scaling', _FIELDS_OF)]
    for field in _FIELDS_OF['yarn']:
      if field not in own and p.Get(field) != defaults.Get(field):
        check.Fail(field, f'{defaults.Get(field)} with the scaling {p.scaling!r}')
    check.Integer('original_length', minimum=int('original_length' in own))
    check.Number('fast_turns', check.Number('slow_turns', ends='(]'), ends='(]')
    check.Number('magnitude', ends='(]')
    shares = np.arange(0, p.embedding_dim, 2) / p.embedding_dim
    rates = (p.min_timescale / p.max_timescale) ** shares / p.min_timescale
    slowed = self._Slowed(rates)
    self._rates = rates * (1 - slowed + slowed / check.Number('factor', ends='(]'))

  def FProp(self, theta: NestedMap, inputs: tf.Tensor, position: Any = None) -> tf.Tensor:
    """Maps [batch, time, heads, embedding_dim] to the same. `position` is [batch or 1, time]."""
    p = self.params
    position = tf.range(shapes.GetShape(inputs)[1])[None] if position is None else position
    angles = tf.cast(position, tf.float32)[..., None, None] * self._rates.astype(np.float32)
    waves = tf.cos(angles), tf.sin(angles)
    cos, sin = (tf.cast(x if p.magnitude == 1 else x * p.magnitude, inputs.dtype) for x in waves)
    first, second = tf.split(inputs, 2, -1)
    return tf.concat([first * cos - second * sin, second * cos + first * sin], -1)

  def ExtendStep(self, theta: NestedMap, inputs: tf.Tensor, time_step: Any) -> tf.Tensor:
    """Is `FProp` of the positions up to `time_step`; one alone may come without its axis."""
    if len(inputs.shape) == 3:
      return self.ExtendStep(theta, inputs[:, None], time_step)[:, 0]
    position = time_step + tf.range(1 - shapes.GetShape(inputs)[1], 1)
    return self.FProp(theta, inputs, tf.maximum(position, 0)[None])

  def _Slowed(self, rates: np.ndarray) -> Any:
    """Returns how far each pair is slowed, from 0 to 1."""
    p = self.params
    if p.scaling not in ('llama3', 'yarn'):
      return 1.0
    turns = rates * p.original_length / (2 * math.pi)
    if p.scaling == 'llama3':
      return np.interp(turns, [p.slow_turns, p.fast_turns], [1, 0])
    # The ramp is over the pairs' numbers, which fall with the logarithm of their turns.
    per_pair = math.log(p.max_timescale / p.min_timescale) / len(rates)
    first, last = (math.log(turns[0] / x) / per_pair for x in (p.fast_turns, p.slow_turns))
    first, last = (math.floor(first), math.ceil(last)) if p.truncate else (first, last)
    first, last = max(first, 0), min(last, p.embedding_dim - 1)
    return np.clip((np.arange(len(rates)) - first) / (last - first or 1e-3), 0, 1)
