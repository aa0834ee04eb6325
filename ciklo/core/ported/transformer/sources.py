"""Batch-major attention to several sequences, which come as maps by `source_<i>`."""

from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base import errors
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.layers.attention import sublayers
from ciklo.core.layers.attention import transformer
from ciklo.core.model import base_layer


def DefineFields(p: hyperparams.Params) -> None:
  """Declares how many sources there are, and which is the main one."""
  p.Define('num_source', 0, 'Number of sources.')
  p.Define('primary_source_index', 0, 'The one whose attention weights are returned.')


def Merged(block: base_layer.BaseLayer, single: hyperparams.Params, **sizes: Any) -> Any:
  """Returns a block's `multi_source_atten`, with an attention like `single` for each source."""
  count = block.check.Integer('num_source')
  primary = block.check.Choice('primary_source_index', range(count))
  keys = [f'source_{i}' for i in range(count)]
  return block.check.Filled('multi_source_atten').Set(
    name='multi_source_atten',
    source_atten_tpls=[(key, single.Copy().Set(name=f'multihead_atten_{key}')) for key in keys],
    primary_source_key=keys[primary],
    **sizes,
  )


class MultiSourceAttention(base_layer.BaseLayer):
  """Attends to each source apart, and merges the outputs."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('source_atten_tpls', None, "A list of each source's key and attention.")
    p.Define('input_dim', 0, 'Channels in, for the attentions that have none of their own.')
    p.Define('hidden_dim', 0, 'The same for the channels of all heads together.')
    p.Define('primary_source_key', 'source_0', 'The source whose weights are returned.')
    p.Define('atten_merger_tpl', None, 'Template of an `attention.MergerLayer`.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    self._keys = sorted(key for key, _ in p.source_atten_tpls or [])
    self.check.Choice('primary_source_key', self._keys)
    for key, own in p.source_atten_tpls:
      sizes = {name: own.Get(name) or p.Get(name) for name in ('input_dim', 'hidden_dim')}
      self.CreateChild(f'atten_{key}', own.Copy().Set(**sizes))
    dim = p.input_dim['query'] if isinstance(p.input_dim, dict) else p.input_dim
    merger = self.check.Filled('atten_merger_tpl').Set(source_dim=dim, query_dim=dim)
    self.CreateChild('atten_merger', merger.Set(name='atten_merger'))

  def FProp(
    self,
    theta: NestedMap,
    query_vec: tf.Tensor,
    key_vec: NestedMap,
    value_vec: NestedMap,
    paddings: NestedMap | None,
    segment_mask: NestedMap | None = None,
    per_step_padding: tf.Tensor | None = None,
  ) -> tuple[tf.Tensor, tf.Tensor]:
    """Is `MultiHeadedAttention.FProp` with a map for each argument that belongs to a source."""
    outputs, probs = {}, {}
    for key in self._keys:
      own = (x and x[key] for x in (key_vec, value_vec, paddings, segment_mask))
      outputs[key], probs[key] = self.children[f'atten_{key}'].FProp(
        theta[f'atten_{key}'], query_vec, *own, per_step_padding
      )
    merged = self.atten_merger.FProp(theta.atten_merger, list(outputs.values()), query_vec)
    return merged, probs[self.params.primary_source_key]

  def AttenProbs(
    self,
    theta: NestedMap,
    query: tf.Tensor,
    key: NestedMap,
    paddings: NestedMap | None,
    segment_mask: NestedMap | None,
    per_step_padding: tf.Tensor | None = None,
  ) -> tuple[tf.Tensor, None]:
    """Is that of the primary source's attention."""
    primary = self.params.primary_source_key
    own = (x and x[primary] for x in (key, paddings, segment_mask))
    name = f'atten_{primary}'
    return self.children[name].AttenProbs(theta[name], query, *own, per_step_padding)


class TransformerMultiSourceAttentionLayer(sublayers.TransformerAttentionLayer):
  """An attention block with a copy of `atten_tpl` for each source."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    DefineFields(p)
    p.Define('multi_source_atten', MultiSourceAttention.Params(), 'Template of what joins them.')
    return p

  def _InitAttentionParams(self, atten_tpl: hyperparams.Params) -> Any:
    self.check.Choice('is_masked', [False])
    p, single = self.params, super()._InitAttentionParams(atten_tpl)
    return Merged(self, single, input_dim=p.input_dim, hidden_dim=p.hidden_dim)


class MultiSourceTransformerLayer(transformer.TransformerLayer):
  """A layer whose `tr_atten_tpl` attends to several sources. It needs a `tr_self_atten_tpl`."""

  STEPS_AS_LINGVO = True

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    DefineFields(p)
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    params = params.MutableCopy()
    if fits := issubclass(params.tr_atten_tpl.cls, TransformerMultiSourceAttentionLayer):
      shared = ['num_source', 'primary_source_index']
      hyperparams.CopyFieldsSubsetTo(params, params.tr_atten_tpl, shared)
    if not (fits and params.tr_self_atten_tpl):
      raise errors.Refused(
        f'{params.name} needs a TransformerMultiSourceAttentionLayer as its tr_atten_tpl, and a '
        'tr_self_atten_tpl.'
      )
    super().__init__(params)

  @property
  def primary_source_key(self) -> str:
    """The key of the source whose attention weights are returned."""
    return f'source_{self.params.primary_source_index}'

  def _IsProjected(self, aux_vec: Any) -> bool:
    return False

  def _GetSourceBatchSize(self, aux_vec: Any) -> Any:
    return super()._GetSourceBatchSize(aux_vec[self.primary_source_key])

  def _GetSourceLength(self, aux_vec: Any) -> Any:
    return super()._GetSourceLength(aux_vec[self.primary_source_key])


class MultiSourceTransformerDecoderLayer(MultiSourceTransformerLayer):
  """A masked layer with attention to several encoders."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    return super().Params().Set(has_aux_atten=True, mask_self_atten=True)
