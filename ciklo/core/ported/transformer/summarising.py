"""Attention that gives a few vectors for a whole example."""

from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.layers import embedding
from ciklo.core.layers import linear
from ciklo.core.model import base_layer
from ciklo.core.ported.attention import heads
from ciklo.core.ported.utils import collecting
from ciklo.core.state import weight_init
from ciklo.core.tensors import padding
from ciklo.core.tensors import shapes


class StyleLayer(base_layer.BaseLayer):
  """Describes an input as a mixture of learned styles (Wang et al., 2018)."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('input_dim', 0, 'Channels in.')
    p.Define('output_dim', 0, 'Channels of a style.')
    p.Define('num_styles', 0, 'Number of styles.')
    p.Define('num_heads', 4, 'Groups of channels, each with a mixture of its own.')
    p.Define('enable_ctx_post_proj', True, 'Whether the mixture is projected.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    sizes = ['source_dim', 'context_dim', 'hidden_dim', 'ctx_post_proj_dim']
    atten = heads.MultiHeadedAttention.Params().Set(
      query_dim=self.check.Integer('input_dim'),
      num_attention_heads=params.num_heads,
      use_source_vec_as_attention_value=False,
      enable_ctx_post_proj=params.enable_ctx_post_proj,
      **dict.fromkeys(sizes, self.check.Integer('output_dim')),
    )
    self.CreateChild('atten', atten)

  def _CreateLayerVariables(self) -> None:
    p, shape = self.params, [self.check.Integer('num_styles'), 1, self.params.output_dim]
    start = weight_init.WeightInit.Gaussian(1.0, p.random_seed)
    self.CreateVariable('styles_w', weight_init.WeightParams(shape, start, p.dtype))

  def FProp(self, theta: NestedMap, inp: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Maps [batch, input_dim] to [batch, output_dim], and to the weights [batch, num_styles]."""
    return self.atten.ComputeContextVectorWithSource(theta.atten, self._Source(theta, 1), inp)[:2]

  def EmbLookup(self, theta: NestedMap, ids: tf.Tensor) -> tf.Tensor:
    """Maps [...] to those styles, [..., output_dim]."""
    ids = embedding.CheckedIds(ids, self.params.num_styles, self.path)
    return tf.tanh(tf.gather(theta.styles_w[:, 0], ids))

  def StyleEmbFromProbs(self, theta: NestedMap, inp: tf.Tensor) -> tf.Tensor:
    """Maps weights [batch, num_styles], which serve every head, to [batch, output_dim]."""
    styles = self._Source(theta, shapes.GetShape(inp)[0]).source_contexts
    probs = tf.repeat(inp, self.params.num_heads, 0)
    return self.atten.ComputeContextVectorWithAttenProbs(theta.atten, styles, probs)[0]

  def _Source(self, theta: NestedMap, copies: Any) -> NestedMap:
    styles = tf.tile(tf.tanh(theta.styles_w), [1, copies, 1])
    return self.atten.PackSource(theta.atten, styles, styles, None)


class SelfAttentiveLayer(base_layer.BaseLayer):
  """Shares each position among the heads, and sums each head's shares (after Lin et al., 2017).

  As in Lingvo, the softmax is over the heads and not over time.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('num_heads', 5, 'Number of sums.')
    p.Define('input_dim', 128, 'Channels in and out.')
    p.Define('hidden_dim', 128, 'Channels within the network that scores a position.')
    p.Define('penalty_coef', 1.0, "Factor on a loss that keeps the heads' weights orthogonal.")
    p.Define(
      'penalty_terms',
      1.0,
      "The squared norm that it wants of a head's weights; or a list, whose last one repeats.",
    )
    p.Define('input_data_format', 'BTC', "'BTC', or 'TBC' for inputs with the time first.")
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    dim, hidden, count = map(self.check.Integer, ['input_dim', 'hidden_dim', 'num_heads'])
    self.check.Number('penalty_coef')
    self.check.Choice('input_data_format', ['BTC', 'TBC'])
    norms = list(p.penalty_terms) if isinstance(p.penalty_terms, list) else [p.penalty_terms]
    if not 0 < len(norms) <= count or min(norms) <= 0:
      self.check.Fail('penalty_terms', f'a number above 0, or a list of up to {count}')
    p.penalty_terms = norms + norms[-1:] * (count - len(norms))
    dense = linear.FCLayer.Params().Set(params_init=weight_init.WeightInit.Xavier(0.1))
    for name, m, n, activation in [('w1', dim, hidden, 'TANH'), ('w2', hidden, count, 'NONE')]:
      dense.Set(input_dim=m, output_dim=n, activation=activation)
      self.CreateChild(f'att_{name}', dense.Set(name=f'self_attentive_layer_{name}'))

  def FProp(
    self, theta: NestedMap, inputs: tf.Tensor, paddings: tf.Tensor | None = None
  ) -> tf.Tensor:
    """Maps [batch, time, input_dim] to [batch, num_heads, input_dim]. Padding counts for nothing.

    The penalty, [batch], goes to an open `AuxLossContext`.
    """
    p = self.params
    padded = None if paddings is None else paddings[..., None]
    x = inputs if padded is None else padding.ApplyPadding(padded, inputs)
    scores = self.att_w2.FProp(theta.att_w2, self.att_w1.FProp(theta.att_w1, x))
    shares = tf.nn.softmax(scores)
    shares = shares if padded is None else padding.ApplyPadding(padded, shares)
    axes = p.input_data_format[:2].lower()
    if losses := collecting.AuxLossContext.Current():
      overlaps = tf.einsum(f'{axes}m,{axes}n->bmn', shares, shares)
      wanted = tf.linalg.diag(tf.constant(p.penalty_terms, shares.dtype))
      losses.AddLoss(p.penalty_coef * tf.reduce_sum(tf.square(overlaps - wanted), [1, 2]))
    return tf.einsum(f'{axes}n,{axes}c->bnc', shares, x)
