"""Group normalisation, of whole sequences or of their frames so far."""

from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import carried
from ciklo.core.config import hyperparams
from ciklo.core.model import base_layer
from ciklo.core.model import by_hand
from ciklo.core.state import variables
from ciklo.core.state import weight_init
from ciklo.core.tensors import padding
from ciklo.core.tensors import shapes
from ciklo.core.tensors import streams


def WindowSums(x: tf.Tensor, window: int, axis: int) -> tf.Tensor:
  """Adds to each position the `window - 1` before it along an axis."""
  # Not a difference of running totals, whose rounding errors grow with the length.
  axis %= x.shape.rank
  margins = [[window - 1 if i == axis else 0, 0] for i in range(x.shape.rank)]
  return tf.reduce_sum(tf.signal.frame(tf.pad(x, margins), window, 1, axis=axis), axis + 1)


class GroupNormLayer(base_layer.BaseLayer):
  """Normalises each group of channels over the unpadded positions of a row (Wu and He, 2018).

  If `cumulative`, a frame has the mean of the frames up to it, and the mean square of their
  deviations, each from the mean that it had itself.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('dim', 0, 'Number of channels.')
    p.Define('num_groups', 32, 'Number of groups, unless they would be below min_group_size.')
    p.Define('min_group_size', 1, 'The fewest channels of a group.')
    p.Define('cumulative', False, 'Whether the moments of a frame take in no later one.')
    p.Define('epsilon', 1e-3, 'Added to the variance.')
    p.Define('input_rank', 4, 'Rank of the variables, 3 or 4. Inputs may have either.')
    p.Define('window_size', 0, 'If above 0, cumulative moments span only this many frames.')
    carried.Refused(p, "A row's moments are its own.", enable_cross_replica_sum_on_tpu=False)
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    dim, groups, least = map(self.check.Integer, ['dim', 'num_groups', 'min_group_size'])
    self.check.Number('epsilon')
    window = self.check.Integer('window_size', minimum=0)
    if window == 1 or (window and not params.cumulative):
      self.check.Fail('window_size', '0, or above 1 with cumulative')
    if dim % least:
      self.check.Fail('min_group_size', f'a divisor of dim, {dim}')
    if dim > groups and dim % groups:
      self.check.Fail('num_groups', f'a divisor of dim, {dim}')
    self.group_size = max(dim // groups, least)
    self.num_groups = dim // self.group_size

  def _CreateLayerVariables(self) -> None:
    p, zero = self.params, weight_init.WeightInit.Constant(0.0)
    shape = [1] * int(self.check.Choice('input_rank', [3, 4]) - 1) + [int(p.dim)]
    for name in ('beta', 'gamma'):
      spared = [variables.SKIP_LP_REGULARIZATION]
      self.CreateVariable(name, weight_init.WeightParams(shape, zero, p.dtype, spared))

  FPropMeta: Any = classmethod(by_hand.OfTenOperations)

  def FProp(self, theta: NestedMap, inputs: tf.Tensor, paddings: tf.Tensor | None = None) -> Any:
    """Maps [batch, time, (width,) dim] to the same; with paddings [batch, time], to both."""
    out, _ = self._Normalize(theta, inputs, paddings, self.zero_state(shapes.GetShape(inputs)[0]))
    return out if paddings is None else (out, paddings)

  def zero_state(self, batch_size: Any) -> NestedMap:
    """Returns the state of `StreamStep` ahead of the first chunk."""
    if not self.params.cumulative:
      return NestedMap()
    frames = self.params.window_size or 1  # A window keeps each frame's share, not their total.
    sums, count = (tf.zeros([batch_size, frames, n, 1]) for n in (self.num_groups, 1))
    return NestedMap(cached_sum=sums, cached_var=sums, cached_count=count)

  def StreamStep(
    self, theta: NestedMap, inputs: tf.Tensor, paddings: tf.Tensor | None, state0: NestedMap
  ) -> tuple[tf.Tensor, tf.Tensor | None, NestedMap]:
    """Is `FProp` on the next chunk of a sequence, with the next state."""
    if not self.params.cumulative:
      self.check.Fail('cumulative', 'True for a stream')
    out, state1 = self._Normalize(theta, inputs, paddings, state0)
    return out, paddings, state1

  def _Normalize(
    self, theta: NestedMap, inputs: tf.Tensor, paddings: tf.Tensor | None, state0: NestedMap
  ) -> tuple[tf.Tensor, NestedMap]:
    p, state1 = self.params, NestedMap()
    shape = shapes.GetShape(shapes.HasShape(inputs, [-1, -1, ..., p.dim]))
    width = tf.reduce_prod([1, *shape[2:-1]])
    x = tf.reshape(
      tf.cast(inputs, tf.float32), [*shape[:2], width, self.num_groups, self.group_size]
    )
    padded = tf.zeros(shape[:2]) if paddings is None else paddings
    padded = tf.reshape(padded > 0, [*shape[:2], 1, 1, 1])

    def Total(name: str, values: tf.Tensor) -> tf.Tensor:
      by_frame = tf.reduce_sum(padding.ApplyPadding(padded, values), [2, 4])[..., None]
      if not p.cumulative:
        return tf.reduce_sum(by_frame, 1, keepdims=True)[:, :, None]
      if p.window_size:
        recent, state1[name] = streams.Extend(state0[name], by_frame)
        return WindowSums(recent, p.window_size, 1)[:, p.window_size :, None]
      so_far = state0[name] + tf.cumsum(by_frame, 1)
      state1[name] = so_far[:, -1:]
      return so_far[:, :, None]

    x = padding.ApplyPadding(padded, x)
    frame_size = tf.fill([1] * 5, tf.cast(width * self.group_size, tf.float32))
    count = tf.maximum(Total('cached_count', frame_size), 1)
    x -= Total('cached_sum', x) / count
    x *= tf.math.rsqrt(Total('cached_var', tf.square(x)) / count + p.epsilon)
    gamma, beta = (tf.cast(tf.reshape(w, [-1]), tf.float32) for w in (theta.gamma, theta.beta))
    return self._CastToFPropDtype(tf.reshape(x, shape) * (1 + gamma) + beta), state1
