"""The weights around attention with several heads."""

import math
from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base import errors
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import carried
from ciklo.core.config import hyperparams
from ciklo.core.layers import adapters
from ciklo.core.layers import linear
from ciklo.core.layers import pruned
from ciklo.core.layers import quantizable
from ciklo.core.model import base_layer
from ciklo.core.state import weight_init
from ciklo.core.tensors import shapes

_ZEROS = weight_init.WeightInit.Constant(0.0)


class MultiHeadedProjectionLayer(adapters.Projection, quantizable.QuantizableLayer):
  """An affine map between [..., input_dim] and [..., num_heads, dim_per_head]."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('input_dim', 0, 'Channels on the side without heads.')
    p.Define('num_heads', 0, 'Number of heads.')
    p.Define('dim_per_head', 0, 'Channels of a head.')
    p.Define('is_output_projection', False, 'Whether to map from the heads rather than to them.')
    p.Define('use_bias', True, 'Whether to add a bias.')
    p.Define('make_output_proj_no_op', False, 'Whether an output projection returns its input.')
    p.Define('input_proj_bias_rank_3', False, "Whether the heads' bias is [heads, 1, channels].")
    carried.Hints(p, 'The noise of `vn` reaches every weight.', enable_vn=False)
    carried.Rare(p, 'apply_pruning', False, 'Whether the weight has a mask for pruning.')
    return p

  def _CreateLayerVariables(self) -> None:
    p = self.params
    if p.make_output_proj_no_op:
      self.check.Choice('is_output_projection', [True])
      return
    shape = list(map(self.check.Integer, ['input_dim', 'num_heads', 'dim_per_head']))
    axes, dims = ['embed', 'heads', None], [0, 1, 2]
    self.CreateVariable('w', self._WeightParams(shape, p.params_init, axes, dims, 3))
    self.TrackQWeight('w', shape, self._ChannelsOut())
    if p.apply_pruning:
      pruned.AddMask(self, 'w')
    if p.use_bias and p.input_proj_bias_rank_3 and not p.is_output_projection:
      self.CreateVariable('b', weight_init.WeightParams([shape[1], 1, shape[2]], _ZEROS, p.dtype))
    elif p.use_bias:
      out = slice(1) if p.is_output_projection else slice(1, 3)
      self.CreateVariable('b', self._WeightParams(shape[out], _ZEROS, axes[out], dims[out], 3))

  def MatrixSizes(self) -> tuple[int, int, bool]:
    p = self.params
    joined = p.num_heads * p.dim_per_head
    return (joined, p.input_dim, True) if p.is_output_projection else (p.input_dim, joined, False)

  def RunsAdapter(self) -> bool:
    return not self._HasOwnFProp(MultiHeadedProjectionLayer)

  def FProp(self, theta: NestedMap, inputs: tf.Tensor, eqn: str | None = None) -> tf.Tensor:
    """Returns the projected `inputs`; with `eqn`, by that einsum of them and the weight."""
    p, x = self.params, self._CastToFPropDtype(inputs)
    if p.make_output_proj_no_op:
      return x
    x, w = self.ToAqtInputs('w', x, self._QTracked('w', theta.w), self._ChannelsOut())
    if eqn is None and self._DomainMultiplies('w'):
      eqn = '...NH,DNH->...D' if p.is_output_projection else '...D,DNH->...NH'
    if eqn is not None:
      if self.Adapters():
        raise errors.UserError(f'{self.path} has an adapter, so its FProp cannot take an eqn.')
      y = self.FromAqtMatmul('w', self.QEinsum(eqn, x, w, rhs_name='w'))
      return y + (theta.b if p.use_bias else 0)
    w = tf.reshape(w, [p.input_dim, -1])
    b = tf.reshape(theta.b, [-1]) if p.use_bias else None
    if p.is_output_projection:
      joined = tf.reshape(x, [*shapes.GetShape(x)[:-2], w.shape[1]])
      return self._Adapted(theta, joined, linear.Affine(joined, w, b, transposed=True))
    y = self._Adapted(theta, x, linear.Affine(shapes.HasShape(x, [..., p.input_dim]), w, b))
    return tf.reshape(y, [*shapes.GetShape(x)[:-1], p.num_heads, p.dim_per_head])

  def _ChannelsOut(self) -> Any:
    return 0 if self.params.is_output_projection else (-2, -1)


class PerDimScaleLayer(base_layer.BaseLayer):
  """A learned positive factor for each channel, which starts at 1 / sqrt(dim)."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('dim', 0, 'Number of channels.')
    return p

  def _CreateLayerVariables(self) -> None:
    shape = [self.check.Integer('dim')]
    self.CreateVariable('per_dim_scale', weight_init.WeightParams(shape, _ZEROS, self.params.dtype))

  def FProp(self, theta: NestedMap, inputs: tf.Tensor) -> tf.Tensor:
    """Maps [..., dim] to [..., dim]."""
    return inputs * (tf.nn.softplus(theta.per_dim_scale) / (math.log(2) * self.params.dim**0.5))

  @classmethod
  def FPropMeta(cls, p: hyperparams.Params, inputs: Any) -> NestedMap:
    """Returns the `flops` and `out_shapes` for inputs of this shape."""
    return NestedMap(flops=5 * inputs.num_elements(), out_shapes=(inputs,))
