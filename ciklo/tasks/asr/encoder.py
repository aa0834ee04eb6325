"""The encoder of a speech recogniser."""

from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.layers import dropout
from ciklo.core.layers import normalization
from ciklo.core.layers import stacks
from ciklo.core.layers.speech import conformer
from ciklo.core.layers.speech import subsampling
from ciklo.core.model import base_layer
from ciklo.core.tensors import padding

_COARSE = dropout.DropoutLayer.Params().Set(coarse=True)


def BlockParams(**settings: Any) -> hyperparams.Params:
  """Returns a `layer_tpl`: `ConformerLayer.CommonParams(**settings)` with the faster dropout."""
  p = conformer.ConformerLayer.CommonParams(**settings)
  for layer in base_layer.RecursiveFindLayerParams(p):
    for name in ('dropout_tpl', 'residual_dropout_tpl'):
      if name in layer:
        layer.Get(name).coarse = True
  return p


class ConformerEncoder(stacks.Stack):
  """Convolutional subsampling, then Conformer blocks.

  Attributes:
    stride: frames in for each frame out.
    output_dim: channels out.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('input_dim', 0, 'Bins of a frame.')
    p.Define('model_dim', 144, 'Channels of the blocks.')
    p.Define('num_layers', 4, 'Number of blocks.')
    p.Define('num_heads', 4, 'Heads of the attention.')
    p.Define('hidden_dim', None, 'Channels inside a feed-forward block, if not 4 * model_dim.')
    p.Define('kernel_size', 15, "Subsampled frames that a block's convolution spans.")
    p.Define('dropout_prob', 0.1, 'Chance of each dropout that `layer_tpl` does not set itself.')
    p.Define('is_causal', False, 'Whether an output sees no frame after its own stride.')
    p.Define(
      'left_context',
      None,
      'If set, the subsampled frames that attention sees, with its own. A stream needs it.',
    )
    p.Define('subsampler', subsampling.ConvSubsampler.Params(), 'Template of the subsampling.')
    # Unlike batch norm, this is the same in training and in a stream, and lets blocks be stacked.
    norm = normalization.LayerNorm.Params()
    p.Define('layer_tpl', BlockParams(conv_norm_layer_tpl=norm), 'Template of the blocks.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.output_dim = dim = self.check.Integer('model_dim')
    sizes = {'input_dim': self.check.Integer('input_dim'), 'output_dim': dim}
    self.CreateChild('subsampler', self.check.Filled('subsampler', **sizes))
    self.stride = self.subsampler.stride
    self.CreateChild('dropout', dropout.WithChance(self.check, 'dropout_prob', _COARSE))
    self.CreateBlocks('blocks', self._Block(), self.check.Integer('num_layers'))

  def FProp(
    self, theta: NestedMap, features: tf.Tensor, paddings: tf.Tensor
  ) -> tuple[tf.Tensor, tf.Tensor]:
    """Encodes a batch.

    Args:
      theta: the layer's weights.
      features: [batch, frames, input_dim].
      paddings: [batch, frames].

    Returns:
      [batch, ceil(frames / stride), model_dim], which is 0 where padded, and its paddings.
    """

    def Block(block: Any, own: NestedMap, x: Any, paddings: Any, _: None) -> tuple[Any, None]:
      return block.FProp(own, NestedMap(features=x, paddings=paddings)).features, None

    x, paddings = self.subsampler.FProp(theta.subsampler, features, paddings)
    x = self.dropout.FProp(theta.dropout, x)
    unknown = not x.shape.is_fully_defined()
    x, _ = self.RunBlocks(theta, Block, x, paddings, paddings=paddings, unrolled=unknown)
    return padding.ApplyPadding(paddings[..., None], x), paddings

  def zero_state(self, batch_size: Any) -> NestedMap:
    """Returns the state of `StreamStep` ahead of the first chunk: a nest of [batch, ...]."""
    p = self.params
    if not p.is_causal:
      self.check.Fail('is_causal', 'True for a stream')
    blocks = [self.blocks] * int(p.num_layers) if p.stacked else self.blocks
    return NestedMap(
      subsampler=self.subsampler.zero_state(batch_size),
      blocks=[block.zero_state(batch_size) for block in blocks],
    )

  def StreamStep(
    self, theta: NestedMap, features: tf.Tensor, paddings: tf.Tensor, state0: NestedMap
  ) -> tuple[tf.Tensor, tf.Tensor, NestedMap]:
    """Is `FProp` on the next chunk, of a multiple of `stride` frames, with the next state."""

    def Block(block: Any, own: NestedMap, x: Any, paddings: Any, state: Any) -> tuple[Any, Any]:
      x, _, state = block.StreamStep(own, NestedMap(features=x, paddings=paddings), state)
      return x, state

    state1 = NestedMap()
    x, paddings, state1.subsampler = self.subsampler.StreamStep(
      theta.subsampler, features, paddings, state0.subsampler
    )
    x = self.dropout.FProp(theta.dropout, x)
    x, state1.blocks = self.RunBlocks(theta, Block, x, paddings, state0.blocks, unrolled=True)
    return padding.ApplyPadding(paddings[..., None], x), paddings, state1

  def _Block(self) -> hyperparams.Params:
    """Returns `layer_tpl` with the encoder's sizes, and its dropout where that has none."""
    p, integer = self.params, self.check.Integer
    dim, chance = self.output_dim, self.check.Number('dropout_prob', 0, 1, '[)')
    block = self.check.Filled('layer_tpl', input_dim=dim, is_causal=p.is_causal).Set(name='block')
    dense = {'hidden_dim': integer('hidden_dim', optional=True) or 4 * dim}
    parts = {
      'fflayer_start_tpl': dense,
      'fflayer_end_tpl': dense,
      'lconv_tpl': {'kernel_size': integer('kernel_size')},
      'trans_atten_tpl': {'num_heads': integer('num_heads')},
      'trans_atten_tpl.atten_tpl': {'left_context': integer('left_context', optional=True)},
    }
    for path, sizes in parts.items():
      if (part := block.Get(path)) is None:
        continue
      for name, size in sizes.items():
        if size and part.Get(name) not in (None, size, part.cls.Params().Get(name)):
          self.check.Fail(f'layer_tpl.{path}.{name}', f'left alone; {self.path} sets it to {size}')
        part.Set(**{name: size or part.Get(name)})
    for part in filter(
      None, [block, block.fflayer_start_tpl, block.fflayer_end_tpl, block.lconv_tpl]
    ):
      chances = (name for name in part.GetKeys() if name.endswith('dropout_prob'))
      part.Set(**{name: part.Get(name) or chance for name in chances})
    if 'rel_pos_emb_dim' in (attention := block.trans_atten_tpl.atten_tpl):
      attention.rel_pos_emb_dim = attention.rel_pos_emb_dim or dim
    if p.is_causal and attention.right_context:
      self.check.Fail('is_causal', 'False if the attention has a right_context')
    return block
