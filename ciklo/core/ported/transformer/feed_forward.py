"""Variants of the feed-forward block."""

import math
from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.layers import dropout
from ciklo.core.layers import normalization
from ciklo.core.layers.attention import sublayers
from ciklo.core.model import base_layer
from ciklo.core.ported import unbuilt
from ciklo.core.ported.builders import symbols
from ciklo.core.ported.layers import norms
from ciklo.core.ported.sharded import models
from ciklo.core.tensors import shapes


class ReshapedTransformerFeedForwardLayer(sublayers.TransformerFeedForwardLayer):
  """The block for inputs whose channels may come in groups, [batch, time, groups, channels]."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    return super().Params().Set(ln_tpl=norms.ReshapedLayerNorm.Params())

  def _Dense(self, dim: int, hidden_dim: int, inner: hyperparams.Params) -> hyperparams.Params:
    dense: Any = super()._Dense(dim, hidden_dim, inner)
    if mappings := dense.activation_split_dims_mapping_list:  # The groups are joined here.
      dense.activation_split_dims_mapping_list = [x and x[:3] for x in mappings]
    return dense

  def FProp(
    self,
    theta: NestedMap,
    inputs: tf.Tensor,
    paddings: tf.Tensor | None,
    tasks: tf.Tensor | None = None,
  ) -> tf.Tensor:
    """Returns a tensor with as many axes as `inputs`."""
    batch, time, *groups, _ = shapes.GetShape(inputs)
    joined = tf.reshape(inputs, [batch, time, self.params.input_dim])
    out = super().FProp(theta, joined, paddings, tasks)
    return tf.reshape(out, [batch, time, *groups, self.output_dim // math.prod(groups)])


class TransformerFeedForwardLayerWithTaskId(sublayers.TransformerFeedForwardLayer):
  """The block for an `fflayer_tpl` whose `FProp` takes a task's id after the paddings."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('use_task_ids', False, 'Whether that id is handed on.')
    return p

  def FProp(
    self,
    theta: NestedMap,
    inputs: tf.Tensor,
    paddings: tf.Tensor | None,
    task_id: tf.Tensor | None = None,
  ) -> tf.Tensor:
    """Maps [..., input_dim] to [..., output_dim]."""
    if not self.params.use_task_ids:
      return super().FProp(theta, inputs, paddings)
    if task_id is None:
      self.check.Fail('use_task_ids', 'False unless FProp gets a task_id')
    return self._Around(
      theta,
      inputs,
      paddings,
      lambda x, padded: self.fflayer.FProp(theta.fflayer, x, padded, task_id),
    )


class HybridFeedforwardLayer(base_layer.BaseLayer):
  """Has several feed-forward blocks, and runs one."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('sub', None, 'A dict of the blocks.')
    p.Define('sub_key', None, 'The key of the one that runs, or a symbol for it.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    if not isinstance(params.sub, dict):
      self.check.Fail('sub', "a dict of layers' Params")
    for name, block in params.sub.items():
      self.CreateChild(name, block)

  @property
  def sub_key(self) -> str:
    """The key of the block that runs now."""
    key = self.params.sub_key
    return symbols.SymbolToValueMap.Get(symbols.STATIC_VALUES).get(key, key)

  def FProp(self, theta: NestedMap, inputs: tf.Tensor, paddings: tf.Tensor | None) -> tf.Tensor:
    """Is that block's `FProp`."""
    if (key := self.sub_key) not in self.children:
      self.check.Fail('sub_key', f'one of {sorted(self.children)}')
    return self.children[key].FProp(theta[key], inputs, paddings)


class _Experts(unbuilt.Unbuilt):
  WAY_OUT = 'Use TransformerMoeLayer, which routes otherwise and has other variables.'


class MoEFeedforwardLayer(_Experts):
  """GShard's mixture of experts, from a builder. Only its params can be made."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('moe_builder_p', models.MoEBuilder.Params(), 'The builder.')
    p.Define('fflayer_residual_weight', 0.5, 'Factor on the output, ahead of the sum.')
    return p


class TransformerShardedMoeLayer(_Experts):
  """GShard's mixture of experts. Only its params can be made."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    sizes = ['input_dim', 'output_dim', 'hidden_dim', 'num_experts', 'num_groups']
    chances = [f'{x}_prob' for x in ('residual_dropout', 'relu_dropout', 'residual_droppath')]
    defaults = {
      **dict.fromkeys([*sizes, 'expert_capacity_dim'], 0),
      **dict.fromkeys(chances, 0.0),
      **dict.fromkeys(['use_glu', 'disable_grouping'], False),
      **dict.fromkeys(['add_skip_connection', 'pre_layer_norm'], True),
      'activation': 'RELU',
      'dropout_tpl': dropout.DropoutLayer.Params(),
      'expert_capacity_factor': 1.5,
      'expert_weight_shards': 1,
      'gating_func': 'top_2',
      'ln_tpl': normalization.LayerNorm.Params(),
      'min_group_size': None,
      'residual_weight': 1.0,
      'second_expert_policy': 'all',
    }
    for name, default in defaults.items():
      p.Define(name, default, 'Without effect, as the layer cannot be built.')
    for kind, names in {'weight': 'me emh ehm', 'activation': 'gsm gs gsec egcm egch gecm'}.items():
      mappings = hyperparams.Params()
      for name in names.split():
        mappings.Define(name, None, 'The mapping of a tensor with these axes.')
      p.Set(**{f'{kind}_split_dims_mapping': mappings})
    return p

  @classmethod
  def SetFPropDtype(cls, p: hyperparams.Params, fprop_dtype: tf.DType | None) -> Any:
    """Sets the type to compute in, and returns `p`."""
    return p.Set(fprop_dtype=fprop_dtype)
