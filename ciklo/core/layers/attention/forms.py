"""Chooses among the forms of one attention: plain, in `blocks`, or by the device's `kernel`."""

from typing import Any

import tensorflow as tf

from ciklo.core.layers.attention import blocks
from ciklo.core.layers.attention import kernel
from ciklo.core.layers.attention import masks
from ciklo.core.model import base_layer

Sight = kernel.Sight | blocks.Sight
# What only the plain form has: these fields at other values, and a subclass's own of these methods.
_FIELDS = {'atten_logit_cap': 0, 'atten_extra_logit': None, 'use_scale_invariant_atten': False}
_METHODS = ('Attend', '_Logits', '_Probs', '_Context', '_WithinReach')


def CheckForKernel(layer: Any, stock: type) -> None:
  """Refuses what the kernel cannot do. `stock` is the class whose methods it stands for."""
  p, lacking = layer.params, f'with {kernel.FIELD}, as the kernel lacks it'
  for field, value in {'atten_dropout_prob': 0, **_FIELDS}.items():
    if p.Get(field) != value:
      layer.check.Fail(field, f'{value} {lacking}')
  if getattr(p.dropout_tpl, 'keep_prob', 1) != 1:
    layer.check.Fail('dropout_tpl.keep_prob', f'1 {lacking}')
  for method in _METHODS:
    if base_layer.Overrides(type(layer), stock, method):
      layer.check.Fail(kernel.FIELD, f'False, as {type(layer).__name__} has its own {method}')


def ForKernel(layer: Any, queries: int, keys: int, *given: Any) -> kernel.Sight:
  """Parts the masks of `FProp` that the kernel has built in from those that it has to read."""
  p, (paddings, segment_mask, per_step) = layer.params, given
  causal = masks.IsCausal(per_step)
  hidden = masks.Hidden(paddings, segment_mask, None if causal else per_step)
  if causal or (p.right_context == 0 and queries == keys):
    windows = [int(x) for x in (p.sliding_window, p.left_context) if x and x < keys]
    return kernel.Sight(True, min(windows, default=None), hidden)
  return kernel.Sight(False, None, layer._WithinReach(hidden, queries, keys, None))


def InBlocks(layer: Any, stock: type, query_vec: tf.Tensor, key_vec: tf.Tensor) -> bool:
  """Whether blocks give the same result, and sooner."""
  if any(base_layer.Overrides(type(layer), stock, method) for method in _METHODS):
    return False
  usual = all(layer.params.Get(field) == value for field, value in _FIELDS.items())
  return usual and blocks.Repays(query_vec, key_vec)


def ForBlocks(p: Any, paddings: Any, segment_mask: Any, per_step: Any) -> blocks.Sight:
  """Is `ForKernel` for blocks, from the layer's params."""
  causal, segments = masks.IsCausal(per_step), masks.SegmentsOf(segment_mask)
  hidden = masks.Hidden(None, None if segments else segment_mask, None if causal else per_step)
  window = [int(p.sliding_window) - 1] if p.sliding_window else []
  before = window + ([int(p.left_context) - 1] if p.left_context else [])
  after = window + [0] * causal + ([] if p.right_context is None else [int(p.right_context)])
  reach = min(before, default=None), min(after, default=None)
  return blocks.Sight(*reach, paddings, segments, hidden)
