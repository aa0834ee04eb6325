"""The Conformer block (Gulati et al., 2020)."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base import errors
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.layers import normalization
from ciklo.core.layers.attention import multi_headed
from ciklo.core.layers.attention import sublayers
from ciklo.core.layers.speech import lconv
from ciklo.core.model import base_layer
from ciklo.core.state import passes
from ciklo.core.state import recompute
from ciklo.core.state import step_context

_ORDERS = {
  'mhsa_before_conv': ('trans_atten', 'lconv'),
  'conv_before_mhsa': ('lconv', 'trans_atten'),
  'mhsa': ('trans_atten',),
  'conv': ('lconv',),
}
_STATES = {'trans_atten': 'atten_state', 'lconv': 'lconv_state'}
# Lingvo's fields that have to keep their defaults.
_NOT_IMPLEMENTED: dict[str, Any] = {
  'adapter_tpl': None,
  'adapter_pos': 'block_sequential',
  'allow_attention_summaries': False,
  'fflayer_task_ids': '',
  'list_regex_dtypes': [],
  'moe_expert_id_field_name': 'language_id',
}
# The same for the arguments of `CommonParams`.
_FIXED_ARGUMENTS = {
  'atten_chunk_size': None,
  'query_stride': 1,
  'use_moe_in_fflayer_start': False,
  'use_moe_in_fflayer_end': False,
  'moe_num_partitions': None,
  'moe_num_experts': None,
  'moe_num_groups': None,
  'moe_per_capacity_dim': None,
  'fflayer_task_ids': '',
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
    for name, default in _NOT_IMPLEMENTED.items():
      p.Define(name, default, f'Not implemented; it has to stay {default!r}.')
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
        Refuse(f'does not implement {name}; it has to stay {_FIXED_ARGUMENTS[name]!r}')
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
    if fflayer_start_tpl and fflayer_end_tpl and fflayer_hidden_dim:
      Refuse('takes both feed-forward templates or fflayer_hidden_dim, not both')
    dense = sublayers.TransformerFeedForwardLayer.Params().Set(
      hidden_dim=fflayer_hidden_dim,
      activation=fflayer_activation,
      residual_weight=fflayer_residual_weight,
      residual_dropout_prob=dropout_prob,
      relu_dropout_prob=dropout_prob,
    )
    p = cls.Params().Set(
      input_dim=input_dim,
      is_causal=is_causal,
      layer_order=layer_order,
      dropout_prob=dropout_prob,
      fprop_dtype=fprop_dtype,
      fflayer_start_tpl=(fflayer_start_tpl or dense).Copy(),
      fflayer_end_tpl=(fflayer_end_tpl or dense).Copy(),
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

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p, dim = self.params, self.check.Integer('input_dim')
    for name, default in _NOT_IMPLEMENTED.items():
      self.check.Choice(name, [default])
    self._order = _ORDERS[self.check.Choice('layer_order', _ORDERS)]

    def Block(name: str, **fields: Any) -> None:
      block = self.check.Filled(f'{name}_tpl', input_dim=dim, **fields)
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
    paddings = in_nmap.paddings

    def Mix(name: str, x: tf.Tensor) -> tf.Tensor:
      sources = [None] if name == 'trans_atten' else []
      return self.children[name].FProp(theta[name], x, *sources, paddings)[0]

    step = step_context.Current()
    again = self.params.remat and step and step.reachable
    features = recompute.Call(
      passes.Remat.BLOCKS if again else passes.Remat.NONE,
      lambda x: self._Run(theta, x, paddings, Mix),
      in_nmap.features,
    )
    return NestedMap({**in_nmap, 'features': features})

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
    paddings, state1 = in_nmap.paddings, NestedMap(state0)

    def Mix(name: str, x: tf.Tensor) -> tf.Tensor:
      key = _STATES[name]
      x, _, state1[key] = self.children[name].StreamStep(theta[name], x, paddings, state0[key])
      return x

    return self._Run(theta, in_nmap.features, paddings, Mix), paddings, state1

  def _Run(
    self,
    theta: NestedMap,
    x: tf.Tensor,
    paddings: tf.Tensor,
    mix: Callable[[str, tf.Tensor], tf.Tensor],
  ) -> tf.Tensor:
    """Runs the blocks; `mix` runs one of those that look across time, given its name."""
    p, x = self.params, self._CastToFPropDtype(x)
    if p.fflayer_start_tpl:
      x = self.fflayer_start.FProp(theta.fflayer_start, x, paddings)
    for name in self._order:
      x = mix(name, x)
    end = 'fflayer_start' if p.fflayer_weight_sharing else 'fflayer_end'
    return self.final_ln.FProp(theta.final_ln, self.children[end].FProp(theta[end], x, paddings))
