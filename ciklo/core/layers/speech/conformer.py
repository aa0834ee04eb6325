"""The Conformer block (Gulati et al., 2020)."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base import errors
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import carried
from ciklo.core.config import hyperparams
from ciklo.core.layers import normalization
from ciklo.core.layers.attention import multi_headed
from ciklo.core.layers.attention import sublayers
from ciklo.core.layers.speech import lconv
from ciklo.core.model import base_layer
from ciklo.core.state import passes
from ciklo.core.state import recompute
from ciklo.core.state import step_context
from ciklo.core.summaries import plot
from ciklo.core.summaries import summary_utils
from ciklo.core.tensors import shapes

_ORDERS = {
  'mhsa_before_conv': ('trans_atten', 'lconv'),
  'conv_before_mhsa': ('lconv', 'trans_atten'),
  'mhsa': ('trans_atten',),
  'conv': ('lconv',),
}
_STATES = {'trans_atten': 'atten_state', 'lconv': 'lconv_state'}
# Lingvo's arguments of `CommonParams` that have to keep their defaults.
_FIXED_ARGUMENTS = {
  'atten_chunk_size': None,
  'query_stride': 1,
  'use_moe_in_fflayer_start': False,
  'use_moe_in_fflayer_end': False,
  'moe_num_partitions': None,
  'moe_num_experts': None,
  'moe_num_groups': None,
  'moe_per_capacity_dim': None,
  'list_regex_dtypes': None,
  'adapter_tpl': None,
  'adapter_pos': 'block_sequential',
}


class ConformerLayer(base_layer.BaseLayer):
  """Four residual blocks (feed-forward, self-attention, convolution, feed-forward) and a norm.

  `CommonParams` gives the paper's settings; those of `Params` are the blocks' own defaults.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    dense = sublayers.TransformerFeedForwardLayer.Params()
    p.Define('input_dim', None, 'Channels in and out.')
    p.Define(
      'is_causal',
      False,
      "Whether outputs see no later frame, but for those of the attention's right_context.",
    )
    p.Define('layer_order', 'mhsa_before_conv', f'One of {", ".join(_ORDERS)}.')
    p.Define('dropout_prob', None, "Chance of dropout on the attention's weights and output.")
    p.Define('fflayer_start_tpl', dense.Copy(), 'Template of the first block, or None.')
    p.Define(
      'trans_atten_tpl', sublayers.TransformerAttentionLayer.Params(), 'Template of the attention.'
    )
    p.Define('lconv_tpl', lconv.LConvLayer.Params(), "Template of the convolution; None in 'mhsa'.")
    p.Define('fflayer_end_tpl', dense.Copy(), 'Template of the last block.')
    p.Define('fflayer_weight_sharing', False, 'Whether the first block serves as the last too.')
    p.Define('final_ln_tpl', normalization.LayerNorm.Params(), "Template of the output's norm.")
    p.Define('remat', False, 'Whether training computes the layer again for its gradient.')
    p.Define(
      'fflayer_task_ids', '', "The input's key of each row's task, for blocks with num_tasks."
    )
    p.Define('allow_attention_summaries', False, "Whether to report the first row's attention.")
    carried.Refused(
      p,
      'Adapt with `train.lora`, which has other weights, or add the adapter in a subclass.',
      adapter_tpl=None,
      adapter_pos='block_sequential',
    )
    carried.Refused(p, "Set `dtype` on each block's template.", list_regex_dtypes=[])
    carried.Hints(
      p, "Only GShard's experts read it, which are refused.", moe_expert_id_field_name='language_id'
    )
    return p

  @classmethod
  def CommonParams(
    cls,
    *,
    input_dim: int | None = None,
    is_causal: bool = False,
    atten_num_heads: int | None = None,
    atten_local_context: int | None = None,
    atten_left_context: int | None = None,
    atten_right_context: int | None = None,
    atten_logit_cap: float = 0.0,
    use_relative_atten: bool | None = True,
    kernel_size: int | None = None,
    fflayer_hidden_dim: int | None = None,
    fflayer_activation: str | None = 'SWISH',
    fflayer_residual_weight: float | None = 0.5,
    layer_order: str = 'mhsa_before_conv',
    dropout_prob: float = 0.0,
    fprop_dtype: tf.DType | None = None,
    conv_norm_layer_tpl: hyperparams.Params | None = None,
    fflayer_start_tpl: hyperparams.Params | None = None,
    fflayer_end_tpl: hyperparams.Params | None = None,
    trans_atten_tpl: hyperparams.Params | None = None,
    lconv_tpl: hyperparams.Params | None = None,
    fflayer_task_ids: str = '',
    **fixed: Any,
  ) -> hyperparams.InstantiableParams[Self]:
    """Returns `Params` with the templates filled in.

    The left context counts the frame itself, and `atten_local_context` is as many frames on either
    side of it. A context that is None or negative has no limit. `dropout_prob` does not reach the
    convolution. A template of a block replaces the arguments that describe that block.
    """

    def Refuse(reason: str) -> None:
      raise errors.UserError(f'{cls.__name__}.CommonParams {reason}.')

    for name, value in fixed.items():
      if name not in _FIXED_ARGUMENTS:
        Refuse(f'has no argument {name!r}')
      if value != _FIXED_ARGUMENTS[name]:
        hint = '. Give a trans_atten_tpl with a ChunkwiseSelfAttention' * ('chunk' in name)
        Refuse(f'does not implement {name}; it has to stay {_FIXED_ARGUMENTS[name]!r}{hint}')
    around, left, right = (
      None if x is None or x < 0 else x
      for x in (atten_local_context, atten_left_context, atten_right_context)
    )
    if around is not None:
      if (left, right) != (None, None):
        Refuse('takes atten_local_context or the left and right contexts, not both')
      left, right = around + 1, around
    if trans_atten_tpl is None:
      atten = multi_headed.MultiHeadedAttention.Params()
      if use_relative_atten:
        atten = multi_headed.MultiHeadedAttentionXL.Params().Set(rel_pos_emb_dim=input_dim)
      atten.Set(left_context=left, right_context=right)
      trans_atten_tpl = sublayers.TransformerAttentionLayer.Params()
      trans_atten_tpl.Set(atten_tpl=atten, num_heads=atten_num_heads)
    elif (left, right, atten_num_heads) != (None, None, None):
      Refuse('takes trans_atten_tpl or the heads and contexts of the attention, not both')
    whole = [x and 'hidden_layer_dims' not in x for x in (fflayer_start_tpl, fflayer_end_tpl)]
    if all(whole) and fflayer_hidden_dim:
      Refuse('takes both feed-forward templates or fflayer_hidden_dim, not both')

    def Dense(given: hyperparams.Params | None) -> hyperparams.Params:
      block = sublayers.TransformerFeedForwardLayer.Params()
      if given and 'hidden_layer_dims' in given and 'num_tasks' in given:  # The dense layers alone.
        block.Set(fflayer_tpl=given.Copy(), num_tasks=given.num_tasks)
      elif given:
        return given.Copy()
      return cls.ConfigFFLayer(
        tpl=block,
        input_dim=block.input_dim,
        hidden_dim=fflayer_hidden_dim,
        activation=fflayer_activation,
        residual_weight=fflayer_residual_weight,
        dropout_prob=dropout_prob,
      )

    p = cls.Params().Set(
      input_dim=input_dim,
      is_causal=is_causal,
      layer_order=layer_order,
      dropout_prob=dropout_prob,
      fprop_dtype=fprop_dtype,
      fflayer_start_tpl=Dense(fflayer_start_tpl),
      fflayer_end_tpl=Dense(fflayer_end_tpl),
      fflayer_task_ids=fflayer_task_ids,
      trans_atten_tpl=trans_atten_tpl.Copy(),
    )
    if atten_logit_cap:
      p.trans_atten_tpl.atten_tpl.atten_logit_cap = atten_logit_cap
    if layer_order == 'mhsa':
      if kernel_size or conv_norm_layer_tpl or lconv_tpl:
        Refuse("got settings of a convolution, which the layer_order 'mhsa' does not have")
      return p.Set(lconv_tpl=None)
    p.lconv_tpl = conv = (lconv_tpl or p.lconv_tpl).Copy()
    conv.kernel_size = kernel_size or conv.kernel_size
    conv.conv_norm_layer_tpl = conv_norm_layer_tpl or conv.conv_norm_layer_tpl
    return p

  @classmethod
  def ConfigFFLayer(
    cls,
    *,
    tpl: hyperparams.Params,
    input_dim: int,
    hidden_dim: int | None,
    activation: str | None,
    residual_weight: float | None,
    dropout_prob: float,
  ) -> hyperparams.Params:
    """Returns a copy of a feed-forward block's template, with those settings."""
    p = tpl.Copy().Set(input_dim=input_dim, hidden_dim=hidden_dim, activation=activation)
    p.Set(residual_dropout_prob=dropout_prob, relu_dropout_prob=dropout_prob)
    return p.Set(residual_weight=residual_weight)

  @classmethod
  def SetFPropDtype(cls, p: hyperparams.Params, fprop_dtype: tf.DType) -> hyperparams.Params:
    """Sets the type to compute in, which the blocks inherit, and returns `p`."""
    return p.Set(fprop_dtype=fprop_dtype)

  @classmethod
  def NumOutputNodes(cls, p: hyperparams.Params) -> int:
    """Returns the channels out of a layer with those params."""
    return p.input_dim

  @classmethod
  def Stride(cls, params: hyperparams.Params) -> int:
    """Returns the frames in for each frame out, which only a funnel's attention raises."""
    atten = params.trans_atten_tpl
    return atten.funnel_tpl.stride if 'funnel_tpl' in atten else 1

  @classmethod
  def RightContext(cls, params: hyperparams.Params) -> int | None:
    """Returns how far ahead the attention looks, given the layer's params or its block's."""
    return getattr(params, 'trans_atten_tpl', params).atten_tpl.right_context

  @property
  def has_fflayer_start(self) -> bool:
    """Whether it has the first feed-forward block."""
    return 'fflayer_start' in self.children

  @property
  def has_mhsa(self) -> bool:
    """Whether it has the attention."""
    return 'trans_atten' in self.children

  @property
  def has_lconv(self) -> bool:
    """Whether it has the convolution."""
    return 'lconv' in self.children

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p, dim = self.params, self.check.Integer('input_dim')
    self._order = _ORDERS[self.check.Choice('layer_order', _ORDERS)]

    def Block(name: str, **fields: Any) -> None:
      if not base_layer.IsLayerParams(p.Get(f'{name}_tpl')):  # Such as one of GShard's builders.
        self.check.Fail(f'{name}_tpl', "a layer's Params; for experts, TransformerMoeLayer's")
      block = self.check.Filled(f'{name}_tpl', input_dim=dim, **fields)
      if getattr(block, 'num_tasks', 0) and not p.fflayer_task_ids:
        self.check.Fail('fflayer_task_ids', f'a key of the input, since {name} has num_tasks')
      self.CreateChild(name, block.Set(name=block.name or name))

    if p.fflayer_start_tpl:
      Block('fflayer_start')
    elif p.fflayer_weight_sharing:
      self.check.Fail('fflayer_weight_sharing', 'False without a fflayer_start_tpl')
    if 'trans_atten' in self._order:
      chance = self.check.Number('dropout_prob', 0, 1, '[)', optional=True)
      # A right context takes the place of the mask.
      masked = p.is_causal and self.check.Filled('trans_atten_tpl').atten_tpl.right_context is None
      chances = {'atten_dropout_prob': chance, 'residual_dropout_prob': chance}
      Block('trans_atten', is_masked=masked or None, **chances)
    if 'lconv' in self._order:
      Block('lconv', is_causal=p.is_causal)
    elif p.lconv_tpl:
      self.check.Fail('layer_order', 'one with a convolution, unless lconv_tpl is None')
    if not p.fflayer_weight_sharing:
      Block('fflayer_end')
    Block('final_ln')

  def FProp(self, theta: NestedMap, in_nmap: NestedMap) -> NestedMap:
    """Returns `in_nmap` with new `features` [batch, time, input_dim], given `paddings` too."""

    def Mix(name: str, x: tf.Tensor, paddings: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
      if name == 'lconv':
        return self._LConv(theta, x, paddings)
      x, paddings, probs = self._SelfAtten(theta, x, paddings)
      if self.params.allow_attention_summaries:
        self._ReportAttention(probs)
      return x, paddings

    step = step_context.Current()
    again = self.params.remat and step and step.reachable
    features, paddings = recompute.Call(
      passes.Remat.BLOCKS if again else passes.Remat.NONE,
      lambda x: self._Run(theta, x, in_nmap, Mix),
      in_nmap.features,
    )
    return NestedMap({**in_nmap, 'features': features, 'paddings': paddings})

  def zero_state(self, batch_size: Any) -> NestedMap:
    """Returns the state of `StreamStep` ahead of the first chunk."""
    if not self.params.is_causal:
      return NestedMap()
    state = NestedMap({key: NestedMap() for key in _STATES.values()})
    state.update({_STATES[x]: self.children[x].zero_state(batch_size) for x in self._order})
    return state

  def StreamStep(
    self, theta: NestedMap, in_nmap: NestedMap, state0: NestedMap
  ) -> tuple[tf.Tensor, tf.Tensor, NestedMap]:
    """Returns the features and paddings of `FProp` for the next chunk, and the next state."""
    if not self.params.is_causal:
      self.check.Fail('is_causal', 'True for a stream')
    state1 = NestedMap(state0)

    def Mix(name: str, x: tf.Tensor, paddings: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
      key, block = _STATES[name], self.children[name]
      x, paddings, state1[key] = block.StreamStep(theta[name], x, paddings, state0[key])
      return x, paddings

    return *self._Run(theta, in_nmap.features, in_nmap, Mix), state1

  def _SelfAtten(self, theta: NestedMap, inputs: tf.Tensor, paddings: tf.Tensor) -> tuple[Any, ...]:
    """Returns the outputs, their paddings and the attention's weights."""
    out, *strided, probs = self.trans_atten.FProp(theta.trans_atten, inputs, None, paddings)
    return out, strided[0] if strided else paddings, probs

  def _LConv(
    self, theta: NestedMap, inputs: tf.Tensor, paddings: tf.Tensor
  ) -> tuple[tf.Tensor, tf.Tensor]:
    return self.lconv.FProp(theta.lconv, inputs, paddings)

  def _ReportAttention(self, probs: tf.Tensor) -> None:
    mean = tf.reduce_mean(tf.cast(probs[:1], tf.float32), 1)
    mean = tf.reshape(mean, [1, -1, shapes.GetShape(mean)[-1]])  # A local form has blocks.
    summary_utils.histogram(f'{self.params.name}/atten_probs', mean)
    with plot.MatplotlibFigureSummary(f'{self.params.name}/atten_example', (10, 10), 1) as figure:
      figure.AddSubplot([mean], title='atten_probs', xlabel='key', ylabel='query')

  def _Run(
    self,
    theta: NestedMap,
    x: tf.Tensor,
    in_nmap: NestedMap,
    mix: Callable[[str, tf.Tensor, tf.Tensor], tuple[tf.Tensor, tf.Tensor]],
  ) -> tuple[tf.Tensor, tf.Tensor]:
    """Runs the blocks; `mix` runs one of those that look across time, given its name."""
    p, x, paddings = self.params, self._CastToFPropDtype(x), in_nmap.paddings

    def Dense(name: str, x: tf.Tensor, paddings: tf.Tensor) -> tf.Tensor:
      block, tasks = self.children[name], []
      if getattr(block.params, 'num_tasks', 0):
        tasks = [tf.reshape(in_nmap.GetItem(p.fflayer_task_ids), shapes.GetShape(x, 1))]
      return block.FProp(theta[name], x, paddings, *tasks)

    if p.fflayer_start_tpl:
      x = Dense('fflayer_start', x, paddings)
    for name in self._order:
      x, paddings = mix(name, x, paddings)
    x = Dense('fflayer_start' if p.fflayer_weight_sharing else 'fflayer_end', x, paddings)
    return self.final_ln.FProp(theta.final_ln, x), paddings
