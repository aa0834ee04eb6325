"""Adapters, and projections that have weights of their own for each task."""

import math
from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import carried
from ciklo.core.config import hyperparams
from ciklo.core.layers import activations
from ciklo.core.layers import dropout
from ciklo.core.layers import embedding
from ciklo.core.layers import linear
from ciklo.core.layers import normalization
from ciklo.core.layers import quantizable
from ciklo.core.model import base_layer
from ciklo.core.ported.utils import arithmetic
from ciklo.core.state import weight_init
from ciklo.core.tensors import shapes

_ORDER = 'The cheaper order is taken.'


def _ProjectByTask(x: tf.Tensor, w: tf.Tensor, b: tf.Tensor | None, tasks: tf.Tensor) -> tf.Tensor:
  """Is `MultiTaskProjection` in the order that needs less memory."""
  count, m, _ = w.shape
  all_first = tasks.shape.rank == x.shape.rank - 1 and count < m
  order = 'multiply_and_select' if all_first else 'select_and_multiply'
  return arithmetic.MultiTaskProjection(w, b, x, tasks, order)


class ResidualAdapterLayer(base_layer.BaseLayer):
  """Adds to its input what a norm and a bottleneck make of it (Bapna and Firat, 2019)."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('input_dim', 0, 'Channels in and out.')
    p.Define('bottleneck_dim', 0, 'Channels between the two projections.')
    p.Define('ln_tpl', normalization.LayerNorm.Params(), 'Template of the norm.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    dim, narrow = map(self.check.Integer, ['input_dim', 'bottleneck_dim'])
    net = linear.FeedForwardNet.Params().Set(activation=['RELU', 'NONE'])
    self.CreateChild('bottleneck', net.Set(input_dim=dim, hidden_layer_dims=[narrow, dim]))
    self.CreateChild('layer_norm', params.ln_tpl.Copy().Set(name='adapter_ln', input_dim=dim))

  def FProp(self, theta: NestedMap, x: tf.Tensor, paddings: Any = None) -> tf.Tensor:
    """Maps [..., input_dim] to the same. `paddings` is [..., 1]."""
    normed = self.layer_norm.FProp(theta.layer_norm, x)
    return x + self.bottleneck.FProp(theta.bottleneck, normed, paddings)


class MultitaskAdapterBaseLayer(quantizable.QuantizableLayer):
  """Such an adapter with a bottleneck for each task. A subclass holds the weights."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('num_tasks', 0, 'Number of tasks.')
    p.Define('per_frame_task_ids', False, 'Whether each frame has a task, and not each row.')
    p.Define('input_dim', 0, 'Channels in and out.')
    p.Define('bottleneck_dim', 0, 'Channels between the two projections.')
    p.Define('layer_norm_tpl', normalization.LayerNorm.Params(), 'Template of the norm, or None.')
    p.Define('data_format', 'TBC', "'TBC' if inputs start with the time, or else 'BTC'.")
    p.Define('clip_task_ids', False, 'Whether a task out of range counts as the nearest one.')
    carried.Quantisation(p)
    p.Define('projection_params_init', None, 'Initialiser of the matrices, if not params_init.')
    p.Define('residual_weight', 1.0, "Factor on the bottleneck's output.")
    p.Define('apply_residual', True, 'Whether the input is added to that.')
    return p

  def _Prepare(self, norm_name: str) -> dict[str, list[int]]:
    """Makes the norm, and returns the shape of one task's weights by name."""
    p = self.params
    _, dim, narrow = map(self.check.Integer, ['num_tasks', 'input_dim', 'bottleneck_dim'])
    self.check.Choice('data_format', ['TBC', 'BTC'])
    if p.layer_norm_tpl is not None:
      norm = p.layer_norm_tpl.Copy().Set(input_dim=dim)
      self.CreateChild('layer_norm', norm.Set(name=norm_name or norm.name))
    return {'down_w': [dim, narrow], 'down_b': [narrow], 'up_w': [narrow, dim], 'up_b': [dim]}

  def _Adapt(self, theta: NestedMap, weights: NestedMap, inputs: Any, tasks: Any) -> tf.Tensor:
    p = self.params
    x = inputs = self._CastToFPropDtype(shapes.HasShape(inputs, [..., p.input_dim]))
    tasks = tf.clip_by_value(tasks, 0, p.num_tasks - 1) if p.clip_task_ids else tasks
    tasks = embedding.CheckedIds(tasks, p.num_tasks, self.path)
    if p.layer_norm_tpl is not None:
      x = self.layer_norm.FProp(theta.layer_norm, x)
    if p.data_format == 'TBC':
      x, tasks = tf.transpose(x, [1, 0, 2]), tf.transpose(tasks)
    tasks = shapes.HasShape(tasks, shapes.GetShape(x, tasks.shape.rank))
    x = tf.nn.relu(_ProjectByTask(x, weights.down_w, weights.down_b, tasks))
    x = p.residual_weight * _ProjectByTask(x, weights.up_w, weights.up_b, tasks)
    x = tf.transpose(x, [1, 0, 2]) if p.data_format == 'TBC' else x
    return inputs + x if p.apply_residual else x


class MultitaskAdapterLayer(MultitaskAdapterBaseLayer):
  """One whose weights are the rows of embedding tables."""

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p, self._shapes = self.params, self._Prepare('adapter_ln')
    self.check.Choice('per_frame_task_ids', [False])
    for name, shape in self._shapes.items():
      table = embedding.EmbeddingLayer.Params().Set(max_num_shards=1)
      if len(shape) == 2 and p.projection_params_init:
        table.params_init = p.projection_params_init
      table.Set(vocab_size=p.num_tasks, embedding_dim=math.prod(shape))
      self.CreateChild(name.replace('_', '_proj_'), table)

  def FProp(self, theta: NestedMap, inputs: tf.Tensor, tasks: tf.Tensor) -> tf.Tensor:
    """Keeps the shape of `inputs`. `tasks` is [batch], or has the first two axes of `inputs`."""
    weights = NestedMap()
    for name, shape in self._shapes.items():
      weights[name] = tf.reshape(theta[name.replace('_', '_proj_')].var_0, [-1, *shape])
    return self._Adapt(theta, weights, inputs, tasks)


class MultitaskAdapterEinsumLayer(MultitaskAdapterBaseLayer):
  """One whose variables have a first axis of tasks."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('down_projection_params_init', None, 'Initialiser of the first matrix alone.')
    p.Define('up_projection_params_init', None, 'Initialiser of the second matrix alone.')
    carried.Hints(p, _ORDER, einsum_order='multiply_and_select')
    carried.Quantisation(p, 'down_w', 'up_w')
    return p.Set(data_format='BTC')

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self._shapes = self._Prepare('')

  def _CreateLayerVariables(self) -> None:
    p = self.params
    for name, shape in self._shapes.items():
      init, shape = weight_init.WeightInit.Constant(0.0), [p.num_tasks, *shape]
      if name.endswith('_w'):
        own = p.Get(f'{name[:-2]}_projection_params_init')
        init = own or p.projection_params_init or p.params_init
        self.TrackQWeight(name, shape, -1)
      self.CreateVariable(name, weight_init.WeightParams(shape, init, p.dtype))

  def FProp(self, theta: NestedMap, inputs: tf.Tensor, tasks: tf.Tensor) -> tf.Tensor:
    """Keeps the shape of `inputs`. `tasks` is [batch] or [batch, 1], unless per frame."""
    per_frame = self.params.per_frame_task_ids
    tasks = shapes.HasRank(tasks, 2) if per_frame else tf.reshape(tasks, [-1])
    return self._Adapt(theta, theta, inputs, tasks)


class MultitaskProjectionEinsumLayer(quantizable.QuantizableLayer):
  """An affine map for each task, then an activation."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('input_dim', 0, 'Channels in.')
    p.Define('output_dim', 0, 'Channels out.')
    p.Define('num_tasks', 0, 'Number of tasks.')
    p.Define('activation', 'RELU', 'A name from `activations.NAMES`.')
    p.Define('has_bias', False, 'Whether the maps add a bias.')
    p.Define('bias_init', 0.0, 'Initial value of the bias.')
    carried.Hints(p, _ORDER, einsum_order='multiply_and_select')
    carried.Hints(p, 'This layer is not quantised.', qat_output=False)
    carried.Quantisation(p)
    return p

  def _CreateLayerVariables(self) -> None:
    p = self.params
    count, m, n = map(self.check.Integer, ['num_tasks', 'input_dim', 'output_dim'])
    n *= activations.DimMultiplier(self.check.Choice('activation', activations.NAMES))
    self.CreateVariable('w', weight_init.WeightParams([count, m, n], p.params_init, p.dtype))
    self.TrackQWeight('w', [count, m, n], -1)
    if p.has_bias:
      init = weight_init.WeightInit.Constant(p.bias_init)
      self.CreateVariable('b', weight_init.WeightParams([count, n], init, p.dtype))

  @classmethod
  def NumOutputNodes(cls, p: hyperparams.Params) -> int:
    """Returns the channels out."""
    return p.output_dim

  def FProp(
    self, theta: NestedMap, inputs: tf.Tensor, tasks: tf.Tensor, paddings: Any = None
  ) -> tf.Tensor:
    """Maps [batch, (time,) input_dim] by tasks [batch]. Padded positions are like any other."""
    p = self.params
    x = self._CastToFPropDtype(shapes.HasShape(inputs, [-1, ..., p.input_dim]))
    tasks = shapes.HasShape(tasks, shapes.GetShape(x, 1))
    out = _ProjectByTask(
      x, theta.w, theta.get('b'), embedding.CheckedIds(tasks, p.num_tasks, self.path)
    )
    return activations.GetFn(p.activation)(out)

  def FPropFullSequence(self, theta: NestedMap, inputs: Any, tasks: Any, paddings: Any) -> Any:
    """Is `FProp`."""
    return self.FProp(theta, inputs, tasks, paddings)


class MultitaskFeedForwardNet(base_layer.BaseLayer):
  """Such projections, each followed by dropout. Per-layer fields take one value or a list."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('input_dim', 0, 'Channels in.')
    p.Define('num_tasks', 0, 'Number of tasks.')
    p.Define('hidden_layer_dims', [], 'Channels out of each layer, the last included.')
    p.Define('projection', MultitaskProjectionEinsumLayer.Params(), 'Per layer: its template.')
    p.Define('dropout', dropout.DropoutLayer.Params(), 'Per layer: the dropout after it.')
    p.Define('activation', 'RELU', 'Per layer: the activation.')
    p.Define('has_bias', True, 'Per layer: whether to add a bias.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p, projections = self.params, []
    dims = [self.check.Integer('input_dim'), *self.check.Integers('hidden_layer_dims')]
    for i in range(len(dims) - 1):
      fc = linear.ForLayer(self, 'projection', i).Copy()
      fc.Set(name=f'{p.name}_{i}', input_dim=dims[i], output_dim=dims[i + 1])
      fc.Set(**{x: linear.ForLayer(self, x, i) for x in ('activation', 'has_bias')})
      projections.append(fc.Set(num_tasks=p.num_tasks, params_init=p.params_init))
    self.output_dim = dims[-1]
    self.CreateChildren('fc', projections)
    self.CreateChildren(
      'dropout', [linear.ForLayer(self, 'dropout', i) for i in range(len(self.fc))]
    )

  @classmethod
  def NumOutputNodes(cls, p: hyperparams.Params) -> int:
    """Returns the channels out."""
    return p.hidden_layer_dims[-1]

  def FProp(self, theta: NestedMap, inputs: Any, tasks: Any, paddings: Any = None) -> tf.Tensor:
    """Maps [batch, (time,) input_dim] by tasks [batch]."""
    return self.FPropAllLayers(theta, inputs, tasks, paddings)[-1]

  def FPropAllLayers(
    self, theta: NestedMap, inputs: Any, tasks: Any, paddings: Any = None
  ) -> list[tf.Tensor]:
    """Returns the input, and the output of each layer."""
    outputs = [inputs]
    for i, fc in enumerate(self.fc):
      projected = fc.FProp(theta.fc[i], outputs[-1], tasks, paddings)
      outputs.append(self.dropout[i].FProp(theta.dropout[i], projected))
    return outputs
