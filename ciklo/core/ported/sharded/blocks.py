"""Time-major Transformer layers that take all the tensors of a model in cells, and hand them on."""

from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import carried
from ciklo.core.config import hyperparams
from ciklo.core.layers import dropout
from ciklo.core.layers import normalization
from ciklo.core.model import base_layer
from ciklo.core.ported.builders import meta
from ciklo.core.ported.transformer import evolved
from ciklo.core.ported.transformer import time_major
from ciklo.core.state import weight_init


class DeterministicWeightsLayer(base_layer.BaseLayer):
  """Learned shares for a sum of several tensors, which start equal."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('num_sources', 0, 'Number of shares.')
    p.Define('global_weight_scale', 1.0, 'Factor on the weights.')
    p.Define('dropout_tpl', dropout.DropoutLayer.Params(), 'Params of the dropout on them.')
    p.Define('weighted_merger_softmax', True, 'Whether a softmax follows.')
    p.Define('minimal_prob', 0.0, 'The least share after it.')
    carried.Refused(p, 'Set `dropout_tpl.keep_prob`.', weighted_merger_dropout_prob=0.0)
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.check.Number('minimal_prob', 0, 1 / self.check.Integer('num_sources'), '[)')
    self.CreateChild('weighted_merger_dropout', self.check.Filled('dropout_tpl'))

  def _CreateLayerVariables(self) -> None:
    p, zeros = self.params, weight_init.WeightInit.Constant(0.0)
    self.CreateVariable('sum_weight', weight_init.WeightParams([p.num_sources], zeros, p.dtype))

  def FProp(self, theta: NestedMap) -> tf.Tensor:
    """Returns [num_sources]."""
    p = self.params
    shares = self.weighted_merger_dropout.FProp(
      theta.weighted_merger_dropout, 1 / p.num_sources + p.global_weight_scale * theta.sum_weight
    )
    if not p.weighted_merger_softmax:
      return shares
    return p.minimal_prob + (1 - p.minimal_prob * p.num_sources) * tf.nn.softmax(shares)


class _Handing(base_layer.BaseLayer):
  """Comes ahead of a Transformer layer's class among the bases, and wraps its `FProp`."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('is_transparent', False, "Whether it adds its input to a sum over the encoder's.")
    p.Define(
      'transparent_merger_tpl', None, "In the first such layer, what gives the sum's shares."
    )
    p.Define('final_enc_layer', False, 'Whether it adds its output too, and returns the sum.')
    p.Define('normalize_output', False, "Whether an encoder's layer normalises what it returns.")
    p.Define('ln_tpl', normalization.LayerNorm.Params(), 'Template of that norm.')
    return p

  @classmethod
  def SetupDeterministicDropout(cls, params: hyperparams.Params) -> hyperparams.Params:
    """Returns `params`; all dropout repeats."""
    return params

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    if p.normalize_output:
      norm = self.check.Filled('ln_tpl', input_dim=p.source_dim)
      self.CreateChild('layer_norm', norm.Set(name='encoder_ln'))
    if p.is_transparent and p.transparent_merger_tpl:
      merger = p.transparent_merger_tpl.Copy().Set(name='transparent_0')
      self.CreateChild('transparent_merger', merger)

  def FProp(
    self,
    theta: NestedMap,
    source_vecs: tf.Tensor,
    source_paddings: tf.Tensor,
    target_vecs: tf.Tensor | None,
    target_paddings: tf.Tensor | None,
    source_segment_id: tf.Tensor | None,
    target_segment_id: tf.Tensor | None,
    transparent_acc: tf.Tensor | None,
    transparent_acc_helper: tf.Tensor | None,
    source_task_id: tf.Tensor | None = None,
    target_task_id: tf.Tensor | None = None,
  ) -> tuple[Any, ...]:
    """Returns its arguments, with new `target_vecs` in a decoder, and else new `source_vecs`.

    `transparent_acc` is the sum so far, and `transparent_acc_helper` has the shares that are left.
    The task ids are left out if both are None.
    """
    merging = transparent_acc, transparent_acc_helper
    given = source_task_id is not None or target_task_id is not None
    tasks = {'source_task_id': source_task_id, 'target_task_id': target_task_id} if given else {}
    if self._IsDecoder(self.params):
      both = target_vecs, target_paddings, source_vecs, source_paddings
      target_vecs, _ = super().FProp(theta, *both, target_segment_id, source_segment_id, **tasks)
    else:
      out, _ = super().FProp(
        theta, source_vecs, source_paddings, source_segment_id=source_segment_id, **tasks
      )
      if self.params.is_transparent:
        out, merging = self._Merged(theta, source_vecs, out, *merging)
      normalised = self.params.normalize_output
      source_vecs = self.layer_norm.FProp(theta.layer_norm, out) if normalised else out
    rest = source_segment_id, target_segment_id, *merging, *tasks.values()
    return source_vecs, source_paddings, target_vecs, target_paddings, *rest

  @classmethod
  def FPropMeta(cls, p: hyperparams.Params, inputs: meta.Shape, *args: Any) -> NestedMap:
    rest = list(args)
    if p.is_transparent and not cls._IsDecoder(p):
      left = p.transparent_merger_tpl.num_sources if p.transparent_merger_tpl else rest[6][0]
      rest[5:7] = (None, None) if p.final_enc_layer else (inputs, meta.Shape([left - 1]))
    return meta.Result(5 * inputs[0] * inputs.size, [inputs, *rest])

  @classmethod
  def _IsDecoder(cls, p: hyperparams.Params) -> bool:
    return p.has_aux_atten

  def _Merged(
    self, theta: NestedMap, inputs: tf.Tensor, out: tf.Tensor, total: Any, shares: Any
  ) -> tuple[tf.Tensor, tuple[Any, Any]]:
    if self.params.transparent_merger_tpl:
      total, shares = 0, self.transparent_merger.FProp(theta.transparent_merger)
    total += shares[0] * inputs
    if self.params.final_enc_layer:
      return total + shares[-1] * out, (None, None)
    return out, (total, shares[1:])


class GPipeTransformerLayer(_Handing, time_major.TransformerLayer):  # type: ignore[misc]
  """A `TransformerLayer`, which is a decoder's if it `has_aux_atten`."""


class GPipeEvolvedTransformerEncoderLayer(  # type: ignore[misc]
  _Handing, evolved.EvolvedTransformerEncoderLayer
):
  """The Evolved Transformer's encoder layer."""

  @classmethod
  def _IsDecoder(cls, p: hyperparams.Params) -> bool:
    return False


class GPipeEvolvedTransformerDecoderLayer(  # type: ignore[misc]
  _Handing, evolved.EvolvedTransformerDecoderLayer
):
  """The Evolved Transformer's decoder layer."""

  @classmethod
  def _IsDecoder(cls, p: hyperparams.Params) -> bool:
    return True
