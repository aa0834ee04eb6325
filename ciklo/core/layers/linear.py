"""Dense layers."""

from collections.abc import Callable
import math
from typing import Any

import numpy as np
import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import carried
from ciklo.core.config import hyperparams
from ciklo.core.layers import activations
from ciklo.core.layers import adapters
from ciklo.core.layers import dropout
from ciklo.core.layers import normalization
from ciklo.core.layers import pruned
from ciklo.core.layers import quantizable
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


def MarkedAffine(
  layer: quantizable.QuantizableLayer,
  name: str,
  x: tf.Tensor,
  w: tf.Tensor,
  b: tf.Tensor | None = None,
  transposed: bool = False,
) -> tf.Tensor:
  """Is `Affine` through the domain of the weight that `layer` tracks as `name`."""
  x, w = layer.ToAqtInputs(name, x, w, 0 if transposed else -1)
  if not layer._DomainMultiplies(name):
    return Affine(x, w, b, transposed)
  *leading, channels = shapes.GetShape(x)
  marks: dict[str, Any] = {'rhs_name': name, 'qdomain': layer._tracked_weights[name].domain}
  out = layer.QMatmul(tf.reshape(x, [-1, channels]), w, transpose_b=transposed, **marks)
  out = layer.FromAqtMatmul(name, out)
  return tf.reshape(out if b is None else out + b, [*leading, out.shape[-1]])


def FoldsNorm(layer: quantizable.QuantizableLayer) -> bool:
  """Whether the domain of a layer's weight `w` is to get it with the batch norm `bn` folded in."""
  p = layer.params
  if not (p.batch_norm and layer.HasQDomain()) or p.bn_fold_weights is False:
    return False
  hooks, stock = ('FProp', '_ComputeBN', '_GetBetaGamma'), normalization.BatchNormLayer
  if any(base_layer.Overrides(type(layer.bn), stock, hook) for hook in hooks):
    return False
  # With a scale for each channel, folding changes no level, and training saves a second product.
  if layer._DomainOfWeight('w').ROUNDS_THETA:
    return layer.do_eval
  return bool(p.bn_fold_weights or p.qdomain.default)


def Folded(
  bn: normalization.BatchNormLayer,
  theta: NestedMap,
  w: tf.Tensor,
  b: tf.Tensor | None,
  outputs: Callable[[], tf.Tensor],
  paddings: tf.Tensor | None,
  channel_axes: int = 1,
) -> tuple[tf.Tensor, tf.Tensor]:
  """Returns a weight and a bias that do the work of `w` and `b` and of the batch norm after them.

  Training takes the moments of `outputs()`. The last `channel_axes` of `w` are the norm's channels.
  """
  if bn.do_eval or bn.params.freeze_bn_stats:
    mean, variance, beta, gamma = bn.GetCurrentMoments(theta)
  else:
    x = outputs()
    if paddings is not None and tf.convert_to_tensor(paddings).shape.rank < x.shape.rank:
      paddings = tf.expand_dims(paddings, -1)
    mean, variance, beta, gamma = bn.ComputeAndUpdateMoments(theta, x, paddings)
  scale = gamma * tf.math.rsqrt(variance + bn.epsilon)
  shift = beta - scale * (mean if b is None else mean - tf.cast(b, mean.dtype))
  scaled = tf.cast(w, scale.dtype) * tf.reshape(scale, w.shape[-channel_axes:])
  return tf.cast(scaled, w.dtype), tf.cast(shift, w.dtype)


def BlockDiagonalProduct(x: tf.Tensor, w: tf.Tensor, mix: tf.Tensor | None = None) -> tf.Tensor:
  """Maps [..., k * m] to [..., k * n] by blocks [k, m, n], whose outputs `mix` [k, k] combines."""
  count, m, n = w.shape
  out = tf.einsum('bkm,kmn->bkn', tf.reshape(x, [-1, count, m]), w)
  out = out if mix is None else tf.einsum('jk,bkn->bjn', mix, out)
  return tf.reshape(out, [*shapes.GetShape(x)[:-1], count * n])


def NormalizeWeights(w: tf.Tensor, g: tf.Tensor) -> tf.Tensor:
  """Gives each output channel of `w` the norm 1 + g (Salimans and Kingma, 2016)."""
  return tf.math.l2_normalize(w, list(range(w.shape.rank - g.shape.rank))) * (1 + g)


class ProjectionLayer(adapters.Projection, quantizable.QuantizableLayer):
  """An affine map, then an optional batch norm, then an activation."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('input_dim', 0, 'Channels in.')
    p.Define('output_dim', 0, 'Channels out.')
    p.Define('activation', 'RELU', 'A name from `activations.NAMES`.')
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
    carried.Rare(p, 'use_blocked_matmul', False, 'Whether the matrix is stored as square tiles.')
    carried.Rare(p, 'block_dim', 1024, 'The side of such a tile.')
    carried.Rare(
      p, 'use_block_diagonal_matmul', False, 'Whether each group of channels has its own map.'
    )
    carried.Rare(p, 'bd_num_blocks', 1, 'Number of those groups.')
    carried.Rare(p, 'use_bd_mix', False, "Whether a learned matrix then mixes the groups' outputs.")
    carried.Rare(p, 'bn_fold_weights', None, normalization.FOLDING)
    carried.Hints(p, 'The product is the same either way.', use_einsum=True)
    carried.Hints(p, 'Lingvo does not read it either.', w_dtype=None)
    carried.Hints(p, 'Global noise reaches every weight.', enable_vn=False)
    carried.Refused(p, 'Lingvo refuses it too.', xla_num_partitions=None)
    pruned.DefineFields(p)
    quantizable.DefineDomains(p, weight='That of the weight.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    self.check.Integer('input_dim')
    gated = activations.DimMultiplier(self.check.Choice('activation', activations.NAMES))
    self._internal_output_dim = gated * self.check.Integer('output_dim')
    self._in_blocks = p.use_blocked_matmul or p.use_block_diagonal_matmul
    if gated > 1 and (p.affine_last or self._in_blocks):
      self.check.Fail('activation', 'without a gate if the map is last or in blocks')
    if self.check.Choice('batch_norm', [True, False]):
      if p.bn_fold_weights and p.has_bias:
        self.check.Fail('has_bias', 'False with bn_fold_weights, where Lingvo loses the bias')
      bn = p.bn_params.Copy().Set(dim=p.input_dim if p.affine_last else self._internal_output_dim)
      if p.freeze_bn_stats:
        bn.freeze_bn_stats = True
      self.CreateChild('bn', bn, share_scope=True)
    channels = (0, 2) if self._in_blocks else -1
    self.TrackQWeight('w', [p.input_dim, self._internal_output_dim], channels, 'weight')
    self.TrackQActs(self.output_qact_name)
    if p.activation not in quantizable.FUSED_ACTIVATIONS:
      self.TrackQActs('affine_matmul')

  def _CreateLayerVariables(self) -> None:
    p = self.params
    axes, constant = p.axes or (None, 'channels'), weight_init.WeightInit.Constant
    shape = [p.input_dim, self._internal_output_dim]
    if self._in_blocks:
      self._CreateBlocks()
    else:
      self.CreateVariable('w', self._WeightParams(shape, p.params_init, axes, [0, 1]))
    if p.apply_pruning:
      pruned.AddMask(self, 'w')
    if p.has_bias:
      self.CreateVariable('b', self._WeightParams(shape[1:], constant(p.bias_init), axes[1:], [1]))
    if p.weight_norm:
      self.CreateVariable('g', self._WeightParams(shape[1:], constant(0.0), axes[1:], [1]))

  def _CreateBlocks(self) -> None:
    p, inits = self.params, weight_init.WeightInit
    if p.use_blocked_matmul:
      self.check.Choice('use_block_diagonal_matmul', [False])
      side, init = self.check.Integer('block_dim'), p.params_init
      shape = [-(-p.input_dim // side) * -(-p.output_dim // side), side, side]
    else:
      self.check.Choice('weight_norm', [False])
      count = self.check.Integer('bd_num_blocks')
      if p.input_dim % count or p.output_dim % count:
        self.check.Fail('bd_num_blocks', 'a divisor of input_dim and of output_dim')
      shape = [count, p.input_dim // count, p.output_dim // count]
      init = inits.Xavier(math.sqrt(6 / sum(shape[1:])))
      if p.use_bd_mix:
        unmixed = weight_init.WeightParams([count, count], inits.Constant(np.eye(count)), p.dtype)
        self.CreateVariable('mix_kernel', unmixed)
    self.CreateVariable('w', weight_init.WeightParams(shape, init, p.dtype))

  @classmethod
  def NumOutputNodes(cls, p: hyperparams.Params) -> int:
    """Returns the channels out."""
    return p.output_dim

  @property
  def output_qact_name(self) -> str:
    """The output's name for `QAct`."""
    return 'affine_matmul' if self.params.activation == 'NONE' else 'activation'

  def MatrixSizes(self) -> tuple[int, int, bool]:
    for field in ('use_blocked_matmul', 'use_block_diagonal_matmul'):
      if self.params.Get(field):
        self.check.Fail(field, 'False in a projection that gets an adapter')
    return self.params.input_dim, self._internal_output_dim, False

  def RunsAdapter(self) -> bool:
    return not (self.params.weight_norm or self._HasOwnFProp(ProjectionLayer))

  @classmethod
  def FPropMeta(cls, p: Any, inputs: Any, paddings: Any = None) -> NestedMap:
    rows, wide = inputs[:-1].size, p.output_dim * activations.DimMultiplier(p.activation)
    flops = rows * (2 * p.input_dim * wide + p.output_dim * activations.GetFlops(p.activation))
    flops += wide * (bool(p.has_bias) + 10 * rows * bool(p.batch_norm))
    flops += (2 * p.input_dim * (1 + wide) + 2) * bool(p.weight_norm)
    return NestedMap(flops=flops, out_shapes=(inputs[:-1] + [p.output_dim],))

  def FProp(
    self, theta: NestedMap, inputs: tf.Tensor, paddings: tf.Tensor | None = None
  ) -> tf.Tensor:
    """Maps [..., input_dim] to [..., output_dim], which is 0 where `paddings` [..., 1] is set."""
    p = self.params
    x = self._CastToFPropDtype(shapes.HasShape(inputs, [..., p.input_dim]))
    if paddings is not None:
      x = padding.ApplyPadding(paddings, x)
    w, b = self._GetWeights(theta, x, paddings)
    w = self._QTracked('w', w, rescaled=self._is_bn_folded)
    mix = {'mix_kernel': theta.mix_kernel} if 'mix_kernel' in theta else {}
    axes = ['batch', ..., p.axes[1]] if p.axes and x.shape.rank > 1 else None

    def Project(x: tf.Tensor) -> tf.Tensor:
      y = self._Adapted(theta, x, self._ApplyProjectionKernel(w, b, x, **mix))
      return self._Shard(y, axes, p.activation_split_dims_mapping)

    if not p.affine_last:
      x = Project(x)
    if p.batch_norm and not self._is_bn_folded:
      x = self.bn.FProp(theta.bn, x, paddings)
    x = self._ApplyActivationFunction(x)
    x = Project(x) if p.affine_last else self.QAct(self.output_qact_name, x)
    return x if paddings is None else padding.ApplyPadding(paddings, x)

  def FPropFullSequence(self, theta: NestedMap, inputs: tf.Tensor, paddings: Any) -> tf.Tensor:
    """Is `FProp`, for stacks that mix projections with recurrent layers."""
    return self.FProp(theta, inputs, paddings)

  @property
  def _is_bn_folded(self) -> bool:
    plain = not (self.params.affine_last or self._in_blocks or self.Adapters())
    return plain and FoldsNorm(self)

  def _GetWeights(self, theta: NestedMap, inputs: tf.Tensor, paddings: Any) -> tuple[Any, Any]:
    p, w, b = self.params, theta.w, theta.get('b')
    if p.use_blocked_matmul:
      side, rows = p.block_dim, -(-p.input_dim // p.block_dim)
      tiles = tf.transpose(tf.reshape(w, [rows, -1, side, side]), [0, 2, 1, 3])
      w = tf.reshape(tiles, [rows * side, -1])[: p.input_dim, : p.output_dim]
    if p.weight_norm:
      # Lingvo's tiles have the variable `g`, and do not use it.
      w = NormalizeWeights(w, tf.zeros_like(theta.g) if p.use_blocked_matmul else theta.g)
    if self._is_bn_folded:
      return Folded(self.bn, theta.bn, w, b, lambda: Affine(inputs, w, b), paddings)
    return w, b

  def _ApplyProjectionKernel(
    self, w: tf.Tensor, b: tf.Tensor | None, inputs: tf.Tensor, mix_kernel: Any = None
  ) -> tf.Tensor:
    if not self.params.use_block_diagonal_matmul:
      return MarkedAffine(self, 'w', inputs, w, b)
    inputs, w = self.ToAqtInputs('w', inputs, w, (0, 2))
    out = self.FromAqtMatmul('w', BlockDiagonalProduct(inputs, w, mix_kernel))
    return out if b is None else out + b

  def _ApplyActivationFunction(self, out: tf.Tensor) -> tf.Tensor:
    if self.params.activation not in quantizable.FUSED_ACTIVATIONS:
      out = self.QAct('affine_matmul', out)
    return activations.GetFn(self.params.activation)(out)


class FCLayer(ProjectionLayer):
  """A projection with a bias and without batch norm."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    return super().Params().Set(batch_norm=False, has_bias=True)


def ForLayer(net: base_layer.BaseLayer, field: str, i: int) -> Any:
  """Returns layer i's value of a field that has one for all `hidden_layer_dims`, or one each."""
  value, count = net.params.Get(field), len(net.params.hidden_layer_dims)
  if not isinstance(value, (list, tuple)):
    return value
  if len(value) != count:
    net.check.Fail(field, f'one value or a list of {count}')
  return value[i]


class FeedForwardNet(quantizable.QuantizableLayer):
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
    carried.Rare(
      p, 'use_block_diagonal_matmul_pl', [], 'Per layer: whether its map is block-diagonal.'
    )
    carried.Rare(p, 'num_blocks_pl', [], 'Per layer: the number of those blocks.')
    carried.Rare(
      p, 'memory_augmentation', False, 'Whether `memory` of the input is added to the output.'
    )
    carried.Rare(p, 'memory', None, 'Template of that layer.')
    carried.Rare(p, 'bn_fold_weights', None, normalization.FOLDING)
    quantizable.DefineDomains(p, weight='That of the weights. Each projection has a copy of both.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    dim = self.check.Integer('input_dim')
    projections, dropouts, gates = [], [], {}
    for i, output_dim in enumerate(self.check.Integers('hidden_layer_dims')):
      name = f'{p.name}_{i}'
      projection = self._Projection(i).Set(name=name, input_dim=dim, output_dim=output_dim)
      if ForLayer(self, 'gated', i):
        gates[f'gate_{i}'] = projection.Copy().Set(name=f'{name}_gate')
        projection.activation = 'NONE'
      projections.append(projection)
      dropouts.append(ForLayer(self, 'dropout', i))
      skip = ForLayer(self, 'skip_connections', i)
      if skip not in (None, 'ResNet', 'DenseNet') or (skip == 'ResNet' and dim != output_dim):
        self.check.Fail('skip_connections', "None, 'DenseNet', or 'ResNet' between equal widths")
      dim = output_dim + (dim if skip == 'DenseNet' else 0)
    self.output_dim = dim
    self.CreateChildren('fc', projections)
    self.CreateChildren('dropout', dropouts)
    for name, gate in gates.items():
      self.CreateChild(name, gate)
    if p.memory_augmentation:
      memory = self.check.Filled('memory', input_dim=p.input_dim)
      memory.Set(**{'emb_dim' if 'emb_dim' in memory else 'output_dim': dim})
      self.CreateChild('lsh_mem', memory)

  @classmethod
  def NumOutputNodes(cls, p: hyperparams.Params) -> int:
    """Returns the channels out of the last projection."""
    return p.hidden_layer_dims[-1]

  def _Projection(self, i: int) -> hyperparams.Params:
    p, projection = self.params, ForLayer(self, 'projection', i).Copy()
    projection.activation = ForLayer(self, 'activation', i)
    dense = projection.dense_tpl if 'dense_tpl' in projection else projection
    for field in ('batch_norm', 'has_bias', 'weight_norm'):
      dense.Set(**{field: ForLayer(self, field, i)})
    for field in ('weight_split_dims_mapping', 'activation_split_dims_mapping'):
      if p.Get(f'{field}_list') is not None:
        dense.Set(**{field: ForLayer(self, f'{field}_list', i)})
    if dense.has_bias is None:
      dense.has_bias = not dense.batch_norm
    if p.bn_fold_weights is not None:
      dense.bn_fold_weights = p.bn_fold_weights
    for name in ('default', 'weight') if self.HasQDomain() else ():
      if p.qdomain.Get(name) is not None:
        dense.qdomain.Set(**{name: p.qdomain.Get(name)})
    if p.use_block_diagonal_matmul_pl and ForLayer(self, 'use_block_diagonal_matmul_pl', i):
      dense.Set(use_block_diagonal_matmul=True, bd_num_blocks=ForLayer(self, 'num_blocks_pl', i))
    return projection

  @classmethod
  def FPropMeta(cls, p: Any, inputs: Any, paddings: Any = None) -> NestedMap:
    with tf.Graph().as_default():
      parts = [fc.params for fc in p.Copy().Set(name=p.name or 'net').Instantiate().fc]
    metas = [x.cls.FPropMeta(x, inputs[:-1] + [x.input_dim]) for x in parts]
    return NestedMap(flops=sum(x.flops for x in metas), out_shapes=metas[-1].out_shapes)

  def FProp(
    self, theta: NestedMap, inputs: tf.Tensor, paddings: tf.Tensor | None = None
  ) -> tf.Tensor:
    """Maps [..., input_dim] to [..., output_dim]. `paddings` is [..., 1]."""
    outputs = self.FPropAllLayers(theta, inputs, paddings)
    if self.params.memory_augmentation:
      return outputs[-1] + self.lsh_mem.FProp(theta.lsh_mem, outputs[0])
    return outputs[-1]

  def FPropAllLayers(
    self, theta: NestedMap, inputs: tf.Tensor, paddings: tf.Tensor | None = None
  ) -> list[tf.Tensor]:
    """Returns the input, and the output of each layer."""
    x = self._CastToFPropDtype(inputs)
    if paddings is not None:
      x = padding.ApplyPadding(paddings, x)
    outputs = [x]
    for i, (fc, drop) in enumerate(zip(self.fc, self.dropout, strict=True)):
      out = fc.FProp(theta.fc[i], x, paddings)
      if ForLayer(self, 'gated', i):
        out *= self.children[f'gate_{i}'].FProp(theta[f'gate_{i}'], x, paddings)
      out = drop.FProp(theta.dropout[i], out)
      skip = ForLayer(self, 'skip_connections', i)
      x = out if skip is None else x + out if skip == 'ResNet' else tf.concat([x, out], -1)
      outputs.append(x)
    return outputs
