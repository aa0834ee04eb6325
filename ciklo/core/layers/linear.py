"""Dense layers."""

from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.layers import activations
from ciklo.core.layers import adapters
from ciklo.core.layers import dropout
from ciklo.core.layers import normalization
from ciklo.core.model import base_layer
from ciklo.core.state import weight_init
from ciklo.core.tensors import fused
from ciklo.core.tensors import padding
from ciklo.core.tensors import shapes


def Affine(
  x: tf.Tensor, w: tf.Tensor, b: tf.Tensor | None = None, transposed: bool = False
) -> tf.Tensor:
  """Maps [..., m] to [..., n] by a matrix [m, n], or [n, m] if `transposed`, and a bias [n]."""
  leading, (m, n) = shapes.GetShape(x)[:-1], w.shape[::-1] if transposed else w.shape
  out = fused.Product(x if len(leading) == 1 else tf.reshape(x, [-1, m]), w, transposed)
  if b is not None:
    out = tf.nn.bias_add(out, b)
  return out if len(leading) == 1 else tf.reshape(out, leading + [n])


def NormalizeWeights(w: tf.Tensor, g: tf.Tensor) -> tf.Tensor:
  """Gives each output channel of `w` the norm 1 + g (Salimans and Kingma, 2016)."""
  return tf.math.l2_normalize(w, list(range(w.shape.rank - 1))) * (1 + g)


class ProjectionLayer(adapters.Projection):
  """An affine map, then an optional batch norm, then an activation."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('input_dim', 0, 'Channels in.')
    p.Define('output_dim', 0, 'Channels out.')
    p.Define('activation', 'RELU', 'A name from `activations.BY_NAME`.')
    p.Define('batch_norm', None, 'Whether to apply batch norm. It has to be chosen.')
    p.Define('has_bias', False, 'Whether the map adds a bias.')
    p.Define('bias_init', 0.0, 'Initial value of the bias.')
    p.Define('affine_last', False, 'Whether the map follows the batch norm and the activation.')
    p.Define(
      'weight_norm', False, "Whether to learn each column's length apart from its direction."
    )
    p.Define('bn_params', normalization.BatchNormLayer.Params(), 'Template of the batch norm.')
    p.Define('freeze_bn_stats', False, "Whether training uses and keeps batch norm's statistics.")
    p.Define('axes', None, 'Names of the channels in and out, of inputs that start with the batch.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    self.check.Integer('input_dim')
    self.check.Integer('output_dim')
    self.check.Choice('activation', activations.BY_NAME)
    if self.check.Choice('batch_norm', [True, False]):
      bn = p.bn_params.Copy().Set(dim=p.input_dim if p.affine_last else p.output_dim)
      if p.freeze_bn_stats:
        bn.freeze_bn_stats = True
      self.CreateChild('bn', bn, share_scope=True)

  def _CreateLayerVariables(self) -> None:
    p = self.params
    axes, constant = p.axes or (None, 'channels'), weight_init.WeightInit.Constant
    shape = [p.input_dim, p.output_dim]
    self.CreateVariable('w', self._WeightParams(shape, p.params_init, axes, [0, 1]))
    if p.has_bias:
      self.CreateVariable('b', self._WeightParams(shape[1:], constant(p.bias_init), axes[1:], [1]))
    if p.weight_norm:
      self.CreateVariable('g', self._WeightParams(shape[1:], constant(0.0), axes[1:], [1]))

  def MatrixSizes(self) -> tuple[int, int, bool]:
    return self.params.input_dim, self.params.output_dim, False

  def RunsAdapter(self) -> bool:
    return not (self.params.weight_norm or self._HasOwnFProp(ProjectionLayer))

  def FProp(
    self, theta: NestedMap, inputs: tf.Tensor, paddings: tf.Tensor | None = None
  ) -> tf.Tensor:
    """Maps [..., input_dim] to [..., output_dim], which is 0 where `paddings` [..., 1] is set."""
    p = self.params
    x = self._CastToFPropDtype(shapes.HasShape(inputs, [..., p.input_dim]))
    if paddings is not None:
      x = padding.ApplyPadding(paddings, x)
    w = NormalizeWeights(theta.w, theta.g) if p.weight_norm else theta.w
    axes = ['batch', ..., p.axes[1]] if p.axes and x.shape.rank > 1 else None

    def Project(x: tf.Tensor) -> tf.Tensor:
      y = self._Adapted(theta, x, Affine(x, w, theta.get('b')))
      return self._Shard(y, axes, p.activation_split_dims_mapping)

    if not p.affine_last:
      x = Project(x)
    if p.batch_norm:
      x = self.bn.FProp(theta.bn, x, paddings)
    x = activations.BY_NAME[p.activation](x)
    if p.affine_last:
      x = Project(x)
    return x if paddings is None else padding.ApplyPadding(paddings, x)


class FCLayer(ProjectionLayer):
  """A projection with a bias and without batch norm."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    return super().Params().Set(batch_norm=False, has_bias=True)


class FeedForwardNet(base_layer.BaseLayer):
  """Projections, each followed by dropout. Per-layer fields take one value or a list."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('input_dim', 0, 'Channels in.')
    p.Define('hidden_layer_dims', [], 'Channels out of each layer, the last included.')
    p.Define('projection', ProjectionLayer.Params(), 'Per layer: template of the projection.')
    p.Define('dropout', dropout.DropoutLayer.Params(), 'Per layer: the dropout after it.')
    p.Define('batch_norm', False, 'Per layer: whether to apply batch norm.')
    p.Define('activation', 'RELU', 'Per layer: the activation.')
    p.Define('has_bias', None, 'Per layer: whether to add a bias. None: unless batch norm does.')
    p.Define('weight_norm', False, 'Per layer: whether to normalise the weights.')
    p.Define(
      'gated',
      False,
      'Per layer: whether the activation is of a second projection, and multiplies the first '
      '(Shazeer, 2020).',
    )
    p.Define(
      'skip_connections',
      None,
      "Per layer: 'ResNet' adds the layer's input to its output, 'DenseNet' joins the two.",
    )
    p.Define('weight_split_dims_mapping_list', None, 'A list of that field of each projection.')
    p.Define('activation_split_dims_mapping_list', None, 'A list of that field of each projection.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    dim = self.check.Integer('input_dim')
    projections, dropouts, gates = [], [], {}
    for i, output_dim in enumerate(self.check.Integers('hidden_layer_dims')):
      name = f'{p.name}_{i}'
      projection = self._ForLayer('projection', i).Copy()
      projection.Set(name=name, input_dim=dim, output_dim=output_dim)
      for field in ('batch_norm', 'activation', 'has_bias', 'weight_norm'):
        projection.Set(**{field: self._ForLayer(field, i)})
      for field in ('weight_split_dims_mapping', 'activation_split_dims_mapping'):
        if p.Get(f'{field}_list') is not None:
          projection.Set(**{field: self._ForLayer(f'{field}_list', i)})
      if projection.has_bias is None:
        projection.has_bias = not projection.batch_norm
      if self._ForLayer('gated', i):
        gates[f'gate_{i}'] = projection.Copy().Set(name=f'{name}_gate')
        projection.activation = 'NONE'
      projections.append(projection)
      dropouts.append(self._ForLayer('dropout', i))
      skip = self._ForLayer('skip_connections', i)
      if skip not in (None, 'ResNet', 'DenseNet') or (skip == 'ResNet' and dim != output_dim):
        self.check.Fail('skip_connections', "None, 'DenseNet', or 'ResNet' between equal widths")
      dim = output_dim + (dim if skip == 'DenseNet' else 0)
    self.output_dim = dim
    self.CreateChildren('fc', projections)
    self.CreateChildren('dropout', dropouts)
    for name, gate in gates.items():
      self.CreateChild(name, gate)

  def _ForLayer(self, field: str, i: int) -> Any:
    value, count = self.params.Get(field), len(self.params.hidden_layer_dims)
    if not isinstance(value, (list, tuple)):
      return value
    if len(value) != count:
      self.check.Fail(field, f'one value or a list of {count}')
    return value[i]

  def FProp(
    self, theta: NestedMap, inputs: tf.Tensor, paddings: tf.Tensor | None = None
  ) -> tf.Tensor:
    """Maps [..., input_dim] to [..., output_dim]. `paddings` is [..., 1]."""
    x = self._CastToFPropDtype(inputs)
    if paddings is not None:
      x = padding.ApplyPadding(paddings, x)
    for i, (fc, drop) in enumerate(zip(self.fc, self.dropout, strict=True)):
      out = fc.FProp(theta.fc[i], x, paddings)
      if self._ForLayer('gated', i):
        out *= self.children[f'gate_{i}'].FProp(theta[f'gate_{i}'], x, paddings)
      out = drop.FProp(theta.dropout[i], out)
      skip = self._ForLayer('skip_connections', i)
      x = out if skip is None else x + out if skip == 'ResNet' else tf.concat([x, out], -1)
    return x
