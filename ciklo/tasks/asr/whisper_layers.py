"""The encoder and the decoder of Whisper (Radford et al., 2022)."""

import functools
from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.decoding import caches
from ciklo.core.decoding import interface
from ciklo.core.layers import conv
from ciklo.core.layers import dropout
from ciklo.core.layers import embedding
from ciklo.core.layers import linear
from ciklo.core.layers import softmax
from ciklo.core.layers.attention import transformer
from ciklo.core.model import base_layer
from ciklo.core.state import variables
from ciklo.core.tensors import shapes
from ciklo.core.text import hub_weights
from ciklo.tasks.asr import whisper_features

# The samples, and the seconds, from one output of the encoder to the next.
STRIDE = 2 * whisper_features.FRAME_STEP
FRAME_SECONDS = STRIDE / whisper_features.SAMPLE_RATE


class _Half(base_layer.BaseLayer):
  """A table of positions and a stack."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('model_dim', 384, 'Channels between the layers.')
    p.Define('hidden_dim', 1536, 'Channels within the feed-forward blocks.')
    p.Define('num_heads', 6, 'Number of attention heads.')
    p.Define('num_layers', 4, 'Number of layers.')
    p.Define('max_positions', 0, 'The length of the longest sequence.')
    p.Define('dropout_prob', 0.0, "Chance of dropout on the input and on each block's output.")
    p.Define('remat', 'none', "What training computes again: 'none', 'blocks' or 'keep_products'.")
    return p

  def _CreateStack(self, decodes: bool) -> None:
    p, dim = self.params, self.check.Integer('model_dim')
    position = embedding.SimpleEmbeddingLayer.Params().Set(embedding_dim=dim)
    self.CreateChild('position', position.Set(vocab_size=self.check.Integer('max_positions')))
    self.CreateChild('dropout', dropout.WithChance(self.check, 'dropout_prob'))
    stack = transformer.StackedTransformerLayers.Params().Set(
      num_layers=p.num_layers,
      mdl_dim=dim,
      hidden_dim=p.hidden_dim,
      num_atten_heads=p.num_heads,
      has_aux_atten=decodes,
      mask_self_atten=decodes,
      final_layer_norm=True,
      remat=p.remat,
    )
    layer = stack.transformer_layer_params_tpl
    attention, dense = layer.tr_atten_tpl, layer.tr_fflayer_tpl
    attention.atten_tpl.Set(enable_per_dim_scale=False, use_key_bias=False)
    attention.residual_dropout_prob = p.dropout_prob
    dense.Set(activation='GELU', residual_dropout_prob=p.dropout_prob)
    for norm in (attention.ln_tpl, dense.ln_tpl, stack.layernorm_tpl):
      norm.Set(epsilon=1e-5, direct_scale=True)
    self.CreateChild('stack', stack)

  def _Placed(self, theta: NestedMap, x: tf.Tensor, first: Any = 0) -> tf.Tensor:
    """Adds their positions to [batch, time, model_dim]."""
    x += tf.gather(theta.position.wm, first + tf.range(shapes.GetShape(x)[1]))
    return self.dropout.FProp(theta.dropout, x)

  def _DealStack(self, weights: hub_weights.Dealer, half: str) -> None:
    weights.Take(f'{half}.embed_positions.weight', self.vars.position.wm)
    weights.TakeLayers(f'{half}.layer_norm', self.vars.stack.final_ln)
    for i, layer in enumerate(self.stack.BlockVars()):
      at = f'{half}.layers.{i}'
      for name, own in (('self_attn', 'self_atten'), ('encoder_attn', 'cross_atten')):
        if block := layer.get(own):
          weights.TakeLayers(f'{at}.{name}_layer_norm', block.layer_norm)
          weights.TakeLayers(f'{at}.{name}.out_proj', block.atten.post)
          for part in ('query', 'key', 'value'):
            weights.TakeLayers(f'{at}.{name}.{part[0]}_proj', block.atten[part], transposed=True)
      weights.TakeLayers(f'{at}.final_layer_norm', layer.fflayer.layer_norm)
      for number, part in enumerate(layer.fflayer.fflayer.fc, 1):
        weights.TakeLayers(f'{at}.fc{number}', part, transposed=True)


class Encoder(_Half):
  """Log-mel features, two convolutions and a stack, with an output for each 20 ms."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params().Set(max_positions=1500)
    p.Define('num_bins', 80, 'Number of mel bands.')
    p.Define(
      'margin_seconds',
      None,
      'If set, only this much silence is read after a recording, and not all up to the end of the '
      'window. That is far less work, but the model needs fine-tuning to get used to it.',
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.check.Number('margin_seconds', optional=True)
    self._CreateStack(decodes=False)
    variables.Freeze(self.position.vars.wm)  # It holds sinusoids.
    dim = self.params.model_dim
    for stride, channels in enumerate([self.check.Integer('num_bins'), dim], 1):
      layer = conv.Conv2DLayer.Params().Set(
        filter_shape=(1, 3, channels, dim),  # Along the height, a CPU takes twice as long.
        filter_stride=(1, stride),
        activation='GELU',
        bias=True,
        batch_norm=False,
        allow_spectral=False,
      )
      self.CreateChild(f'conv{stride}', layer)

  def FProp(
    self, theta: NestedMap, waveform: tf.Tensor, samples: tf.Tensor
  ) -> tuple[tf.Tensor, tf.Tensor]:
    """Maps [batch, time] and the lengths [batch] to [batch, frames, model_dim] and its paddings."""
    p, time, samples = self.params, shapes.GetShape(waveform)[1], tf.convert_to_tensor(samples)
    frames, own = self._Frames(time), tf.zeros_like(samples) + self._Frames(samples)
    waveform = tf.where(tf.sequence_mask(samples, time), waveform, 0)
    x = whisper_features.LogMel(waveform, p.num_bins, 2 * p.max_positions, 2 * frames)
    x = tf.where(tf.sequence_mask(2 * own, 2 * frames)[..., None], x, 0)
    # On an odd number of frames, the strided windows are centred on the even ones.
    x = tf.pad(x, [[0, 0], [0, 1], [0, 0]])[:, None]
    x, _ = self.conv2.FProp(theta.conv2, self.conv1.FProp(theta.conv1, x)[0])
    paddings = 1 - tf.sequence_mask(own, frames, tf.float32)
    hidden = None if p.margin_seconds is None else paddings

    def Block(layer: Any, own: NestedMap, x: tf.Tensor, hidden: Any, _: None) -> tuple[Any, None]:
      x, _ = layer.self_atten.FProp(own.self_atten, x, None, hidden)
      # On a matrix, oneDNN makes the activation a part of the product.
      rows = layer.fflayer.FProp(own.fflayer, tf.reshape(x, [-1, p.model_dim]), None)
      return tf.reshape(rows, shapes.GetShape(x)), None

    x, _ = self.stack.RunBlocks(theta.stack, Block, self._Placed(theta, x[:, 0, :-1]), hidden)
    return self.stack.Finish(theta.stack, x), paddings

  def DealWeights(self, weights: hub_weights.Dealer) -> None:
    """Says which stored array holds which variables."""
    for name in ('conv1', 'conv2'):
      weights.TakeLayers(f'encoder.{name}', self.vars[name], transposed=True)
    self._DealStack(weights, 'encoder')

  def _Frames(self, samples: Any) -> Any:
    p = self.params
    if p.margin_seconds is None:
      return p.max_positions
    margin = min(max(round(p.margin_seconds / FRAME_SECONDS), 1), p.max_positions)
    return whisper_features.Least(-(-samples // STRIDE) + margin, p.max_positions)


class Decoder(_Half):
  """A stack that attends to the encoder, around one table that embeds ids and gives the logits."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params().Set(max_positions=448)
    p.Define('vocab_size', 51865, 'Number of ids.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self._CreateStack(decodes=True)
    table = softmax.SharedSoftmaxLayer.Params().Set(
      input_dim=self.params.model_dim, num_classes=self.params.vocab_size
    )
    table.softmax.Set(use_num_classes_major_weight=True, use_bias=False)
    self.CreateChild('softmax', table)

  def Source(self, theta: NestedMap, encoded: tf.Tensor, paddings: tf.Tensor) -> NestedMap:
    """Projects the encoder's output to each layer's keys and values, which all passes share."""
    return NestedMap(
      layers=self.stack.ProjectAux(theta.stack, encoded, paddings), paddings=paddings
    )

  def FProp(self, theta: NestedMap, source: NestedMap, ids: tf.Tensor) -> NestedMap:
    """Reads [batch, length] in one pass.

    Returns:
      `outputs` [batch, length, model_dim]; each layer's `attention` to the source, [length, batch,
      heads, frames]; and the `cache` that a search goes on from.
    """
    (batch, length), dim = shapes.GetShape(ids), self.params.model_dim

    def Block(layer: Any, own: NestedMap, x: tf.Tensor, _: None, aux: Any) -> tuple[Any, Any]:
      x, cache = layer.self_atten.ExtendStep(own.self_atten, x, None, 0)
      rows = tf.reshape(tf.transpose(x, [1, 0, 2]), [-1, 1, dim])
      rows, probs = layer.cross_atten.AttendStep(own.cross_atten, rows, aux, source.paddings)
      x = tf.transpose(tf.reshape(rows, [length, batch, dim]), [1, 0, 2])
      probs = tf.reshape(probs, [length, batch, self.params.num_heads, -1])
      return layer.fflayer.FProp(own.fflayer, x, None), (probs, cache)

    x = self._Placed(theta, self.softmax.EmbLookup(theta.softmax, ids))
    x, found = self.stack.RunBlocks(theta.stack, Block, x, each=source.layers)
    return NestedMap(
      outputs=self.stack.Finish(theta.stack, x),
      attention=[probs for probs, _ in found],
      cache=NestedMap(x_layers=[caches.KeyValues(cache) for _, cache in found]),
    )

  def Logits(self, theta: NestedMap, outputs: tf.Tensor) -> tf.Tensor:
    """Maps [..., model_dim] to [..., vocab_size]."""
    return self.softmax.Logits(theta.softmax, outputs)

  def StartDecoding(
    self, theta: NestedMap, source: NestedMap, prompt: tf.Tensor, steps: int
  ) -> tuple[interface.StepFn, NestedMap]:
    """Returns the step and the first state of a search that starts with the prompt's last id."""
    read, logits = prompt.shape[1] - 1, functools.partial(self.Logits, theta)
    if self.shapes_may_change:  # For one row, a CPU reads the table far faster this way round.
      logits = functools.partial(linear.Affine, w=tf.transpose(theta.softmax.softmax.weight_0))

    def WithRoom(x: tf.Tensor) -> tf.Tensor:
      if not self.shapes_may_change:
        return caches.Longer(x, steps)
      return tf.compat.v1.placeholder_with_default(x, [*x.shape[:2], None, x.shape[3]])

    def Step(ids: tf.Tensor, time: tf.Tensor, cache: NestedMap) -> tuple[tf.Tensor, NestedMap]:
      time += read
      x = self._Placed(theta, self.softmax.EmbLookup(theta.softmax, ids[:, None]), time)
      x, cache = self.stack.ExtendStep(
        theta.stack, x, source.layers, source.paddings, caches.WithRoom(cache, time), time
      )
      return tf.cast(logits(x[:, 0]), tf.float32), cache

    first = self.FProp(theta, source, prompt[:, :-1]).cache.x_layers
    return Step, NestedMap(x_layers=[caches.KeyValues(x.Transform(WithRoom)) for x in first])

  @property
  def shapes_may_change(self) -> bool:
    """Whether decoding is sure to run without XLA, as it does in an export."""
    return caches.MayGrow() or bool(self.params.is_inference and not tf.executing_eagerly())

  def DealWeights(self, weights: hub_weights.Dealer) -> None:
    """Says which stored array holds which variables."""
    weights.CheckTied('proj_out.weight', 'decoder.embed_tokens.weight')
    weights.Take('decoder.embed_tokens.weight', self.vars.softmax.softmax.weight_0)
    self._DealStack(weights, 'decoder')
