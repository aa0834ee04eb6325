"""A time-major Transformer layer with a small part of its own for each task."""

from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.ported.layers import multitask
from ciklo.core.ported.transformer import time_major


class TransformerLayerWithMultitaskAdapters(time_major.TransformerLayer):
  """Its output passes through the adapter of its task (Bapna and Firat, 2019)."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('adapter_tpl', multitask.MultitaskAdapterLayer.Params(), 'The adapters.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.CreateChild('adapters', self.check.Filled('adapter_tpl').Set(name='adapters'))

  def FProp(  # type: ignore[override]
    self,
    theta: NestedMap,
    source_vecs: tf.Tensor,
    source_paddings: tf.Tensor,
    aux_vecs: tf.Tensor | None = None,
    aux_paddings: tf.Tensor | None = None,
    source_segment_id: tf.Tensor | None = None,
    aux_segment_id: tf.Tensor | None = None,
    source_task_id: Any = None,
  ) -> tuple[tf.Tensor, tf.Tensor]:
    """`source_task_id` is [time, batch], of which unpacked training reads the first row."""
    second = aux_vecs, aux_paddings, source_segment_id, aux_segment_id
    x, probs = super().FProp(theta, source_vecs, source_paddings, *second)
    whole = self.params.packed_input or self.do_eval
    tasks = source_task_id if whole else source_task_id[0]
    return self.adapters.FProp(theta.adapters, x, tasks), probs

  def ExtendStep(  # type: ignore[override]
    self,
    theta: NestedMap,
    source_vecs: tf.Tensor,
    prefix_states: NestedMap,
    aux_vecs: tf.Tensor | None = None,
    aux_paddings: tf.Tensor | None = None,
    t: Any = None,
    source_task_id: tf.Tensor | None = None,
  ) -> time_major.Stepped:
    """`source_task_id` is [rows]."""
    second = aux_vecs, aux_paddings
    x, probs, state = super().ExtendStep(theta, source_vecs, prefix_states, *second, t)
    return tf.squeeze(self.adapters.FProp(theta.adapters, x[None], source_task_id), 0), probs, state
