"""The part of a language model between the embeddings and the softmax."""

from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.model import base_layer


class Body(base_layer.BaseLayer):
  """Maps embeddings to vectors of the same size, each from the present and the past alone."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('model_dim', 128, 'Channels in and out.')
    p.Define('num_layers', 4, 'Number of layers.')
    p.Define('dropout_prob', 0.0, "Chance of dropout on the embeddings and each layer's output.")
    p.Define('batch_shape', None, "Rows and length of one replica's batch. The task sets it.")
    return p

  @property
  def remembers(self) -> bool:
    """Whether a row's outputs depend on the same row of earlier steps."""
    raise NotImplementedError

  def FProp(self, theta: NestedMap, inputs: tf.Tensor, starts: tf.Tensor) -> tf.Tensor:
    """Maps [batch, length, model_dim] to the same. `starts` is that of the batch."""
    raise NotImplementedError

  def InitStates(self, theta: NestedMap, batch_size: int, max_length: int) -> Any:
    """Returns a nest of [batch_size, ...] for `ExtendStep`, with nothing seen yet."""
    raise NotImplementedError

  def ExtendStep(
    self, theta: NestedMap, inputs: tf.Tensor, state: Any, time: tf.Tensor
  ) -> tuple[tf.Tensor, Any]:
    """Maps [batch, model_dim] to the same, and returns the next state too."""
    raise NotImplementedError

  def CanPrefill(self, max_length: int) -> bool:
    """Whether the body has `Prefill`, and that is right for texts of this length."""
    return False
