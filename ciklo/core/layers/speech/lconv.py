"""The convolution block of a Conformer."""

from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.layers import activations
from ciklo.core.layers import depthwise
from ciklo.core.layers import dropout
from ciklo.core.layers import group_norm
from ciklo.core.layers import linear
from ciklo.core.layers import normalization
from ciklo.core.layers import padded_conv
from ciklo.core.model import base_layer
from ciklo.core.tensors import padding

_NORMS = normalization.BatchNormLayer, group_norm.GroupNormLayer, normalization.LayerNorm


class LConvLayer(base_layer.BaseLayer):
  """Adds dense(activation(norm(depthwise(glu(dense(layer_norm(x))))))) to x, after dropout."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    dense = linear.FCLayer.Params().Set(activation='NONE')
    p.Define('input_dim', None, 'Channels in and out.')
    p.Define('kernel_size', None, 'Frames that the convolution spans.')
    p.Define('is_causal', False, 'Whether the convolution sees no later frame.')
    p.Define('glu_activation', 'NONE', 'Activation of the half that the gate multiplies.')
    p.Define('conv_activation', 'SWISH', 'Activation after the convolution and its norm.')
    p.Define('dropout_prob', 0.0, 'Chance of dropout ahead of the sum.')
    p.Define('split_act_gated_linear_start', False, 'Whether each half has its own dense layer.')
    p.Define('ln_tpl', normalization.LayerNorm.Params(), "Template of the input's norm.")
    p.Define('linear_start_tpl', dense.Copy(), 'Template of the first dense layer.')
    p.Define(
      'depthwise_conv_tpl', depthwise.DepthwiseConv2DLayer.Params(), 'Template of the convolution.'
    )
    p.Define(
      'conv_norm_layer_tpl',
      normalization.BatchNormLayer.Params(),
      'Template of the norm after it: a batch, group or layer norm.',
    )
    p.Define('linear_end_tpl', dense.Copy(), 'Template of the last dense layer.')
    p.Define('dropout_tpl', dropout.DropoutLayer.Params(), 'Template of the dropout.')
    p.weight_split_dims_mapping = weights = hyperparams.Params()
    weights.Define('df', None, "The mapping of the first dense layer's weights.")
    weights.Define('hwim', None, "The mapping of the convolution's.")
    weights.Define('fd', None, "The mapping of the last dense layer's.")
    p.activation_split_dims_mapping = outputs = hyperparams.Params()
    outputs.Define('blf', None, 'The mapping of [batch, time, channels] between the dense layers.')
    outputs.Define('bld', None, 'The mapping of the output.')
    return p

  @classmethod
  def CommonParams(
    cls,
    input_dim: int | None = None,
    kernel_size: int | None = None,
    is_causal: bool = False,
    conv_activation: str = 'SWISH',
    dropout_prob: float = 0.0,
  ) -> hyperparams.InstantiableParams[Self]:
    """Returns `Params` with those fields set."""
    p = cls.Params().Set(input_dim=input_dim, kernel_size=kernel_size, is_causal=is_causal)
    return p.Set(conv_activation=conv_activation, dropout_prob=dropout_prob)

  @classmethod
  def SetFPropDtype(cls, p: hyperparams.Params, fprop_dtype: tf.DType) -> hyperparams.Params:
    """Sets the type to compute in, and returns `p`."""
    return p.Set(fprop_dtype=fprop_dtype)

  @classmethod
  def SetCanonicalShardingParams(cls, params: hyperparams.Params) -> None:
    """Sets Lingvo's usual mappings for a `device_mesh` of two dimensions."""
    params.weight_split_dims_mapping.Set(df=[0, 1], hwim=[-1, -1, 1, -1], fd=[1, 0])
    params.activation_split_dims_mapping.Set(blf=[0, -1, 1], bld=[1, -1, -1])

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p, dim = self.params, self.check.Integer('input_dim')
    self.check.Choice('glu_activation', activations.BY_NAME)
    self.check.Choice('conv_activation', activations.BY_NAME)
    weights, outputs = p.weight_split_dims_mapping, p.activation_split_dims_mapping

    def Dense(field: str, name: str, output_dim: int, axes: Any, mappings: Any) -> None:
      dense = self.check.Filled(
        field,
        input_dim=dim,
        output_dim=output_dim,
        weight_split_dims_mapping=mappings[0],
        activation_split_dims_mapping=mappings[1],
      )
      self.CreateChild(name, dense.Set(name=name, axes=dense.axes or axes))

    self.CreateChild('ln', self.check.Filled('ln_tpl', input_dim=dim).Set(name='ln'))
    halves = ['_act', '_gated'] if p.split_act_gated_linear_start else ['']
    for half in halves:
      start = 'linear_start_tpl', f'linear_start{half}', 2 * dim // len(halves)
      Dense(*start, ('embed', 'channels'), (weights.df, outputs.blf))
    self.CreateChild('depthwise_conv1d', self._Convolution(dim))
    self.CreateChild('norm', self._Norm(dim))
    Dense('linear_end_tpl', 'linear_end', dim, ('channels', 'embed'), (weights.fd, outputs.bld))
    self.CreateChild('dropout', dropout.WithChance(self.check, 'dropout_prob', p.dropout_tpl))

  def FProp(
    self, theta: NestedMap, inputs: tf.Tensor, paddings: tf.Tensor
  ) -> tuple[tf.Tensor, tf.Tensor]:
    """Maps [batch, time, input_dim] and its paddings [batch, time] to the same."""
    x = padding.ApplyPadding(paddings[..., None], self._CastToFPropDtype(inputs))
    y, _ = self.depthwise_conv1d.FProp(theta.depthwise_conv1d, self._Enter(theta, x), paddings)
    return x + self._Leave(theta, self._Normalize(theta, tf.squeeze(y, 2), paddings)), paddings

  def zero_state(self, batch_size: Any) -> NestedMap:
    """Returns the state of `StreamStep` ahead of the first chunk."""
    if not self.params.is_causal:
      return NestedMap()
    state = NestedMap(conv_state=self.depthwise_conv1d.zero_state(batch_size))
    if isinstance(self.norm, group_norm.GroupNormLayer):
      state.norm_state = self.norm.zero_state(batch_size)
    return state

  def StreamStep(
    self, theta: NestedMap, inputs: tf.Tensor, paddings: tf.Tensor, state0: NestedMap
  ) -> tuple[tf.Tensor, tf.Tensor, NestedMap]:
    """Is `FProp` on the next chunk of a sequence, with the next state.

    In training, batch norm has the moments of the chunk alone.
    """
    if not self.params.is_causal:
      self.check.Fail('is_causal', 'True for a stream')
    x = padding.ApplyPadding(paddings[..., None], self._CastToFPropDtype(inputs))
    state1 = NestedMap()
    y, _, state1.conv_state = self.depthwise_conv1d.StreamStep(
      theta.depthwise_conv1d, self._Enter(theta, x), paddings, state0.conv_state
    )
    y = tf.squeeze(y, 2)
    if isinstance(self.norm, group_norm.GroupNormLayer):
      y, _, state1.norm_state = self.norm.StreamStep(theta.norm, y, paddings, state0.norm_state)
    else:
      y = self._Normalize(theta, y, paddings)
    return x + self._Leave(theta, y), paddings, state1

  def _Convolution(self, dim: int) -> hyperparams.Params:
    p = self.params
    blf = p.activation_split_dims_mapping.blf
    cls = self.check.Filled('depthwise_conv_tpl').cls
    if not issubclass(cls, padded_conv.BaseConv2DLayerWithPadding):
      self.check.Fail('depthwise_conv_tpl.cls', 'a DepthwiseConv2DLayer or Conv2DLayerWithPadding')
    self.check.Choice('depthwise_conv_tpl.filter_stride', [(1, 1), [1, 1]])
    filters = 1 if issubclass(cls, depthwise.DepthwiseConv2DLayer) else dim
    conv = self.check.Filled(
      'depthwise_conv_tpl',
      filter_shape=(self.check.Integer('kernel_size'), 1, dim, filters),
      weight_split_dims_mapping=p.weight_split_dims_mapping.hwim,
      activation_split_dims_mapping=blf and [*blf[:2], -1, *blf[2:]],
    )
    if p.is_causal and conv.cls is depthwise.DepthwiseConv2DLayer:
      conv = hyperparams.CopyFieldsTo(conv, depthwise.CausalDepthwiseConv2DLayer.Params())
    if p.is_causal and not issubclass(conv.cls, padded_conv.Causal):
      self.check.Fail('depthwise_conv_tpl.cls', 'a causal one, such as CausalDepthwiseConv2DLayer')
    return conv.Set(name='depthwise_conv')

  def _Norm(self, dim: int) -> hyperparams.Params:
    norm = self.check.Filled('conv_norm_layer_tpl')
    if not issubclass(norm.cls, _NORMS):
      self.check.Fail('conv_norm_layer_tpl.cls', ' or '.join(x.__name__ for x in _NORMS))
    fields = {'dim' if 'dim' in norm else 'input_dim': dim}
    if 'cumulative' in norm:
      fields['cumulative'] = self.params.is_causal
    return self.check.Filled('conv_norm_layer_tpl', **fields).Set(name='norm_layer')

  def _Enter(self, theta: NestedMap, x: tf.Tensor) -> tf.Tensor:
    """Maps [batch, time, channels] to the convolution's input [batch, time, 1, channels]."""
    x = self.ln.FProp(theta.ln, x)
    if self.params.split_act_gated_linear_start:
      gate = self.linear_start_gated.FProp(theta.linear_start_gated, x)
      value = self.linear_start_act.FProp(theta.linear_start_act, x)
    else:
      gate, value = tf.split(self.linear_start.FProp(theta.linear_start, x), 2, -1)
    return tf.expand_dims(self._GLU(gate, value), 2)

  def _GLU(self, gated_inputs: tf.Tensor, act_inputs: tf.Tensor) -> tf.Tensor:
    return self._ApplyActivation(act_inputs, self.params.glu_activation) * tf.sigmoid(gated_inputs)

  def _ApplyActivation(self, inputs: tf.Tensor, act_name: str) -> tf.Tensor:
    return activations.BY_NAME[act_name](inputs)

  def _Normalize(self, theta: NestedMap, x: tf.Tensor, paddings: tf.Tensor) -> tf.Tensor:
    if isinstance(self.norm, normalization.LayerNorm):
      return self.norm.FProp(theta.norm, x)
    if isinstance(self.norm, group_norm.GroupNormLayer):
      return self.norm.FProp(theta.norm, x, paddings)[0]
    return self.norm.FProp(theta.norm, x, paddings[..., None])

  def _Leave(self, theta: NestedMap, x: tf.Tensor) -> tf.Tensor:
    x = self._ApplyActivation(self._CastToFPropDtype(x), self.params.conv_activation)
    return self.dropout.FProp(theta.dropout, self.linear_end.FProp(theta.linear_end, x))
