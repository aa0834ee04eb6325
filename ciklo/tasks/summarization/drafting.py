"""The first of two stages of summarization, around a BERT."""

from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.config import validation
from ciklo.core.decoding import interface
from ciklo.core.layers import linear
from ciklo.core.layers.attention import masks
from ciklo.core.layers.attention import transformer
from ciklo.core.state import weight_init
from ciklo.core.tensors import shapes
from ciklo.tasks.lm import bert
from ciklo.tasks.summarization import copying
from ciklo.tasks.summarization import mixture
from ciklo.tasks.summarization import summarizer


class Drafter(copying.Copier):
  """A decoder writes a draft from left to right. A subclass's `_Finish` makes more of it."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.encoder = bert.Bert.Params()
    p.decoder = transformer.StackedTransformerLayers.Params().Set(
      num_layers=2, hidden_dim=256, num_atten_heads=4, final_layer_norm=True
    )
    p.decoder.params_init = weight_init.WeightInit.Gaussian(0.04)
    layer = p.decoder.transformer_layer_params_tpl
    layer.tr_atten_tpl.residual_dropout_prob = layer.tr_fflayer_tpl.residual_dropout_prob = 0.1
    return p

  @classmethod
  def ConfigureInput(cls, params: hyperparams.Params, input_params: hyperparams.Params) -> None:
    own = {'pretrained': params.encoder.pretrained, 'vocab_size': params.encoder.vocab_size}
    input_params.tokenizer = validation.Validator(input_params, 'input').Filled('tokenizer', **own)

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    dim = self.params.encoder.model_dim
    self.CreateChild('encoder', self.params.encoder)
    decoder = self.check.Filled('decoder', mdl_dim=dim, has_aux_atten=True, mask_self_atten=True)
    self.CreateChild('decoder', decoder)
    for name in ('draft_input', 'pointer'):
      self.CreateChild(name, self._Dense())
    self._CreateOutput(dim)

  def PretrainedValues(self) -> dict[Any, Any]:
    return self.encoder.PretrainedValues()

  def CreateDecoderMetrics(self) -> dict[str, Any]:
    return super().CreateDecoderMetrics() | self._Rouges('draft_')

  def _Dense(self) -> hyperparams.Params:
    dim = self.params.encoder.model_dim
    return linear.FCLayer.Params().Set(input_dim=dim, output_dim=dim, activation='NONE')

  def _Encode(self, theta: NestedMap, src: NestedMap) -> tf.Tensor:
    return self.encoder.FProp(theta.encoder, src.ids, src.paddings)

  def _StageMetrics(
    self, stage: str, given: mixture.Mixture, labels: tf.Tensor, weights: tf.Tensor
  ) -> dict[str, Any]:
    right = tf.equal(tf.argmax(given.All(), -1, tf.int32), labels)
    return {
      f'{stage}_loss': summarizer.Mean(-given.Of(labels), weights),
      f'{stage}_accuracy': summarizer.Mean(right, weights),
    }

  def _Force(
    self, theta: NestedMap, encoded: tf.Tensor, src: NestedMap, labels: tf.Tensor
  ) -> mixture.Mixture:
    x = self._DraftInputs(theta, self._Inputs(labels), tf.range(labels.shape[1]), encoded, src)
    x, _ = self.decoder.FProp(theta.decoder, x, None, encoded, src.paddings)
    return self._Point(theta, x, encoded, src)

  def _Start(
    self, theta: NestedMap, encoded: tf.Tensor, src: NestedMap
  ) -> tuple[interface.StepFn, Any]:
    source = self.decoder.ProjectAux(theta.decoder, encoded, src.paddings)

    def Step(ids: tf.Tensor, time: tf.Tensor, cache: NestedMap) -> tuple[tf.Tensor, NestedMap]:
      x = copying.ByRow(self._DraftInputs(theta, copying.ByExample(ids, src), time, encoded, src))
      x, cache = self.decoder.ExtendStep(
        theta.decoder, x[:, None], source, src.paddings, cache, time
      )
      return copying.ByRow(
        self._Point(theta, copying.ByExample(x[:, 0], src), encoded, src).All()
      ), cache

    batch, longest = shapes.GetShape(encoded)[0], self.search.params.max_length
    return Step, self.decoder.InitStates(theta.decoder, batch, longest)

  def _DraftInputs(
    self, theta: NestedMap, ids: tf.Tensor, time: tf.Tensor, encoded: tf.Tensor, src: NestedMap
  ) -> tf.Tensor:
    words = self.encoder.Embed(theta.encoder, self._TokenIds(ids, src), time)
    return self.draft_input.FProp(theta.draft_input, words + self._Read(ids, encoded, src))

  def _Point(
    self, theta: NestedMap, x: tf.Tensor, encoded: tf.Tensor, src: NestedMap
  ) -> mixture.Mixture:
    query = self.pointer.FProp(theta.pointer, x) * x.shape[-1] ** -0.5
    logits = tf.matmul(query, encoded, transpose_b=True)
    return self._Mixture(theta, x, masks.Softmax(logits, src.paddings[:, None] > 0), src)
