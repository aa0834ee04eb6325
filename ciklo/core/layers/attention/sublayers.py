"""The two residual blocks of a Transformer layer."""

from collections.abc import Callable
import functools
from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base import errors
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.config import validation
from ciklo.core.layers import dropout
from ciklo.core.layers import experts
from ciklo.core.layers import linear
from ciklo.core.layers import normalization
from ciklo.core.layers.attention import conventions
from ciklo.core.layers.attention import droppath
from ciklo.core.layers.attention import local
from ciklo.core.layers.attention import masks
from ciklo.core.layers.attention import multi_headed
from ciklo.core.model import base_layer
from ciklo.core.tensors import padding
from ciklo.core.tensors import shapes

_ACTIVATIONS = ['RELU', 'NONE']


class _Residual(base_layer.BaseLayer):
  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('input_dim', 0, 'Channels in.')
    p.Define('ln_tpl', normalization.LayerNorm.Params(), 'Template of the layer norm, or None.')
    p.Define('pre_layer_norm', True, 'Whether the norm is of the input rather than the output.')
    p.Define('add_skip_connection', True, 'Whether the input is added to the output.')
    p.Define('residual_dropout_prob', 0.0, 'Chance of dropout ahead of that sum.')
    p.Define('residual_droppath_prob', 0.0, "Chance that a whole row's term of it is dropped.")
    p.Define('primer_hybrid_norm', False, 'Whether that term is normalised too (So et al., 2021).')
    return p

  @classmethod
  def SetFPropDtype(cls, p: hyperparams.Params, fprop_dtype: tf.DType | None) -> Any:
    """Sets the type to compute in, and returns `p`."""
    return p.Set(fprop_dtype=fprop_dtype)

  def _CreateShared(
    self, norm_name: str, norm_dim: int, dropout_tpl: hyperparams.Params, output_dim: int = 0
  ) -> None:
    p, output_dim = self.params, output_dim or norm_dim
    norms = {'layer_norm': (norm_name, norm_dim if p.pre_layer_norm else output_dim)}
    if p.primer_hybrid_norm:
      self.check.Choice('pre_layer_norm', [True])
      sides = {'pre': norm_dim, 'post': output_dim}
      norms = {f'{side}_layer_norm': (f'{side}_{norm_name}', dim) for side, dim in sides.items()}
    for child, (name, dim) in norms.items() if p.ln_tpl else ():
      self.CreateChild(child, p.ln_tpl.Copy().Set(name=name, input_dim=dim))
    if chance := self.check.Number('residual_droppath_prob', 0, 1, '[)'):
      self.check.Choice('add_skip_connection', [True])
      depth = droppath.StochasticResidualLayer.Params().Set(survival_prob=1 - chance)
      self.CreateChild('residual_droppath', depth)
    self.CreateChild(
      'residual_dropout', dropout.WithChance(self.check, 'residual_dropout_prob', dropout_tpl)
    )

  def _Enter(self, theta: NestedMap, x: tf.Tensor) -> tf.Tensor:
    name = 'pre_layer_norm' if self.params.primer_hybrid_norm else 'layer_norm'
    return self._Norm(theta, name, x) if self.params.pre_layer_norm else x

  def _Leave(self, theta: NestedMap, skip: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    p, y = self.params, self.residual_dropout.FProp(theta.residual_dropout, y)
    if p.residual_droppath_prob:
      y = self.residual_droppath.FProp(theta.residual_droppath, self._CastToFPropDtype(skip), y)
    elif p.add_skip_connection:
      y += self._CastToFPropDtype(skip)
    return y if p.pre_layer_norm else self._Norm(theta, 'layer_norm', y)

  def _Norm(self, theta: NestedMap, name: str, x: tf.Tensor) -> tf.Tensor:
    return self.children[name].FProp(theta[name], x) if name in self.children else x


class TransformerAttentionLayer(_Residual):
  """Layer norm, attention, dropout and a skip connection."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('hidden_dim', 0, 'Channels of all heads together, if not input_dim.')
    p.Define('num_heads', 8, 'Number of heads.')
    p.Define('is_masked', False, 'Whether a position is kept from attending to later ones.')
    p.Define('atten_dropout_prob', 0.0, 'Chance that an attention weight is dropped.')
    p.Define('add_unnormalized_input', True, 'Whether the skip connection avoids the norm.')
    p.Define('atten_tpl', multi_headed.MultiHeadedAttention.Params(), 'Template of the attention.')
    p.Define('dropout_tpl', dropout.DropoutLayer.Params(), 'Template of the dropout.')
    return p

  @classmethod
  def CommonParams(
    cls,
    input_dim: int,
    num_heads: int,
    is_masked: bool = False,
    use_relative_atten: bool = False,
    relative_pos_emb_dim: int | None = None,
    local_context: int | None = None,
    left_context: int | None = None,
    right_context: int | None = None,
    dropout_prob: float = 0.0,
  ) -> hyperparams.InstantiableParams[Self]:
    """Returns `Params` with the attention filled in. `local_context` reaches to both sides."""
    if local_context and (left_context or right_context):
      raise errors.Refused('CommonParams takes local_context or the left and right ones, not both.')
    if relative_pos_emb_dim and not use_relative_atten:
      raise errors.Refused('CommonParams takes relative_pos_emb_dim only with use_relative_atten.')
    if local_context:
      left_context, right_context = local_context + 1, local_context
    if left_context or right_context:
      nearby = local.LocalSelfAttentionXL if use_relative_atten else local.LocalSelfAttention
      atten: Any = nearby.Params().Set(left_context=left_context, right_context=right_context or 0)
    else:
      plain, relative = multi_headed.MultiHeadedAttention, multi_headed.MultiHeadedAttentionXL
      atten = (relative if use_relative_atten else plain).Params()
    if use_relative_atten:
      atten.rel_pos_emb_dim = relative_pos_emb_dim or input_dim
    p = cls.Params().Set(input_dim=input_dim, num_heads=num_heads, is_masked=is_masked)
    return p.Set(
      atten_tpl=atten, atten_dropout_prob=dropout_prob, residual_dropout_prob=dropout_prob
    )

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    dim = p.input_dim['query'] if isinstance(p.input_dim, dict) else self.check.Integer('input_dim')
    p.hidden_dim = p.hidden_dim or dim
    self.CreateChild('atten', self._InitAttentionParams(p.atten_tpl))
    self._CreateShared('atten_ln', dim, p.dropout_tpl)

  def _InitAttentionParams(self, atten_tpl: hyperparams.Params) -> Any:
    """Returns the params of the child `atten`."""
    names = 'input_dim', 'hidden_dim', 'num_heads', 'atten_dropout_prob'
    check = validation.Validator(self.params.Copy().Set(atten_tpl=atten_tpl), self.path)
    atten = check.Filled('atten_tpl', **{name: self.params.Get(name) for name in names})
    return atten.Set(name='multihead_atten')

  def FProp(
    self,
    theta: NestedMap,
    query_vec: tf.Tensor,
    source_vecs: tf.Tensor | None,
    paddings: tf.Tensor | None,
    per_step_padding_override: tf.Tensor | None = None,
    segment_mask: tf.Tensor | None = None,
    context_vecs: tf.Tensor | None = None,
  ) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the outputs and the weights, as `MultiHeadedAttention.FProp` does.

    Args:
      theta: the layer's weights.
      query_vec: [batch, queries, input_dim].
      source_vecs: [batch, keys, channels], or None to attend to the queries themselves.
      paddings: [batch, keys], or None.
      per_step_padding_override: [batch or 1, queries, keys], in place of the mask of `is_masked`.
      segment_mask: [batch, 1, queries, keys], from `SegmentMask`.
      context_vecs: [batch, keys, input_dim], to attend to in place of the queries themselves, and
        normalised like them. It ends with the queries' positions, and may start with a memory.
    """
    if paddings is not None and (source_vecs is None or source_vecs is query_vec):
      own = paddings[:, -shapes.GetShape(query_vec)[1] :, None]
      query_vec = padding.ApplyPadding(own, query_vec)
      if context_vecs is not None:
        context_vecs = padding.ApplyPadding(paddings[..., None], context_vecs)
    query = self._Enter(theta, query_vec)
    if source_vecs is None:
      source_vecs = query if context_vecs is None else self._Enter(theta, context_vecs)
    per_step = per_step_padding_override
    if per_step is None and self.params.is_masked:
      per_step = masks.Causal(shapes.GetShape(query)[1], shapes.GetShape(source_vecs)[1])
    out, probs = self.atten.FProp(
      theta.atten, query, source_vecs, source_vecs, paddings, segment_mask, per_step
    )
    return self._Add(theta, query_vec, query, out), probs

  def InitStates(self, theta: NestedMap, *args: Any, **kwargs: Any) -> NestedMap:
    """Returns an empty cache, given `target_batch_size` and `target_max_length`."""
    return self.atten.InitStates(theta.atten, *args, **kwargs)

  def ExtendStep(
    self,
    theta: NestedMap,
    query_vec: tf.Tensor,
    cached_states: NestedMap | None,
    time_step: Any,
    per_step_padding: Any = None,
    use_short_seq_opt: Any = None,
    segment_mask: tf.Tensor | None = None,
  ) -> tuple[tf.Tensor, NestedMap]:
    """Is masked self-attention by `MultiHeadedAttention.ExtendStep`, with the next cache.

    The masks are [batch, 1, keys]. `conventions` says what `use_short_seq_opt` stands for.
    """
    per_step_padding, use_short_seq_opt = conventions.InOrder(per_step_padding, use_short_seq_opt)
    if per_step_padding is None:
      self.check.Choice('is_masked', [True])
    query = self._Enter(theta, query_vec)
    hidden = None, None if segment_mask is None else segment_mask[:, None], per_step_padding
    more = conventions.Given(use_short_seq_opt=use_short_seq_opt)
    out, cache = self.atten.ExtendStep(
      theta.atten, query, cached_states, *hidden, time_step, **more
    )
    return self._Add(theta, query_vec, query, out), cache

  def zero_state(self, batch_size: Any = 1) -> NestedMap:
    """Returns the state of `StreamStep` ahead of the first chunk."""
    return self.atten.zero_state(batch_size)

  def StreamStep(
    self, theta: NestedMap, query_vec: tf.Tensor, paddings: tf.Tensor, state0: NestedMap
  ) -> tuple[tf.Tensor, tf.Tensor, NestedMap]:
    """Is masked self-attention by `MultiHeadedAttention.StreamStep`, and returns what that does."""
    if self.atten.params.right_context is None:
      self.check.Choice('is_masked', [True])
    query_vec = padding.ApplyPadding(paddings[..., None], query_vec)
    query = self._Enter(theta, query_vec)
    out, paddings, state1 = self.atten.StreamStep(theta.atten, query, paddings, state0)
    return self._Add(theta, query_vec, query, out), paddings, state1

  def ProjectSource(self, theta: NestedMap, vecs: tf.Tensor, paddings: tf.Tensor) -> NestedMap:
    """Does the work on a source [batch, keys, channels] that all decoding steps share."""
    vecs = padding.ApplyPadding(paddings[..., None], vecs)
    return self.atten.ProjectSource(theta.atten, vecs, vecs)

  def AttendStep(
    self, theta: NestedMap, query_vec: tf.Tensor, source: NestedMap, paddings: tf.Tensor
  ) -> tuple[tf.Tensor, tf.Tensor]:
    """Attends from [rows, 1, input_dim] to `ProjectSource`; row i has the source i % batch."""
    batch, _, keys, _ = shapes.GetShape(source.key)
    query, dim = self._Enter(theta, query_vec), query_vec.shape[-1]
    grouped = tf.transpose(tf.reshape(query, [-1, batch, dim]), [1, 0, 2])
    out, probs = self.atten.Attend(theta.atten, grouped, source, masks.Hidden(paddings, None, None))
    out = tf.reshape(tf.transpose(out, [1, 0, 2]), [-1, 1, dim])
    probs = tf.reshape(tf.transpose(probs, [2, 0, 1, 3]), [-1, probs.shape[1], 1, keys])
    return self._Add(theta, query_vec, query, out), probs

  def _Add(self, theta: NestedMap, raw: tf.Tensor, normed: tf.Tensor, out: tf.Tensor) -> tf.Tensor:
    out = self._Norm(theta, 'post_layer_norm', out)
    return self._Leave(theta, raw if self.params.add_unnormalized_input else normed, out)


class TransformerFeedForwardLayer(_Residual):
  """Layer norm, two dense layers, dropout and a skip connection.

  Attributes:
    mixes_positions: whether it has batch norm or experts, which have to know the paddings.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('hidden_dim', 0, 'Channels between the two dense layers.')
    p.Define('activation', 'RELU', 'The activation there.')
    p.Define('gated', False, 'Whether it is of a third dense layer, and multiplies the first.')
    p.Define('relu_dropout_prob', 0.0, 'Chance of dropout there.')
    p.Define('residual_weight', 1.0, 'Factor on the output, ahead of the sum.')
    dense = linear.FeedForwardNet.Params()  # Stored params give its activation as one string.
    p.Define('fflayer_tpl', dense, 'Template of the dense layers.')
    p.Define('residual_dropout_tpl', dropout.DropoutLayer.Params(), 'Template of the dropouts.')
    p.Define('output_dim', 0, 'Channels out, if not input_dim.')
    p.Define(
      'res_proj_tpl',
      linear.ProjectionLayer.Params().Set(batch_norm=True),
      'Template of the projection that then gives the skip connection that width.',
    )
    p.Define('num_tasks', 0, 'If above 0, the tasks for which fflayer_tpl has separate weights.')
    p.Define('use_block_diagonal_matmul_pl', [], 'If set, that field of fflayer_tpl.')
    p.Define('num_blocks_pl', [], 'If set, that field of fflayer_tpl.')
    p.Define('memory_augmentation', False, "Whether a memory's answer is added to the output.")
    p.Define('memory', None, 'That memory. It is asked with the output less the input.')
    p.Define(
      'pass_padding',
      False,
      'Whether a padded position takes the skip connection like any other, as in Lingvo. If not, '
      'what it holds has no effect.',
    )
    return p

  @classmethod
  def NumOutputNodes(cls, p: hyperparams.Params) -> int:
    """Returns the channels out."""
    return p.output_dim or p.input_dim

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p, dim = self.params, self.check.Integer('input_dim')
    inner = dropout.WithChance(self.check, 'relu_dropout_prob', p.residual_dropout_tpl)
    self._width = self.check.Integer('output_dim', minimum=0) or dim
    self.CreateChild('fflayer', self._Dense(dim, self.check.Integer('hidden_dim'), inner))
    sizes = {'input_dim': dim, 'output_dim': self._width}
    if p.add_skip_connection and self._width != dim:
      skip = self.check.Filled('res_proj_tpl', activation='NONE', **sizes)
      self.CreateChild('res_proj_layer', skip.Set(name='res_proj'))
    if p.memory_augmentation:
      self.CreateChild('lsh_mem', self.check.Filled('memory', **sizes))
    if p.residual_droppath_prob and p.residual_weight != 1:
      self.check.Fail(
        'residual_weight', '1 with a residual_droppath_prob, as Lingvo takes it to be'
      )
    mixing = normalization.BatchNormLayer, experts.MixtureOfExperts
    self.mixes_positions = any(isinstance(x, mixing) for x in self.Walk())
    self._CreateShared('fflayer_ln', dim, p.residual_dropout_tpl, self._width)

  @functools.cached_property  # Unlike a property, it lets a subclass set the attribute.
  def output_dim(self) -> int:
    """Channels out."""
    return self._width

  def _Dense(self, dim: int, hidden_dim: int, inner: hyperparams.Params) -> hyperparams.Params:
    p, template = self.params, self.check.Filled('fflayer_tpl')
    own = {'activation': [p.activation, 'NONE'], 'dropout': [inner, dropout.DropoutLayer.Params()]}
    # Neither Lingvo's default nor a dropout that drops nothing is a choice that would be lost.
    idle = {
      'activation': template.activation == _ACTIVATIONS,
      'dropout': getattr(template.dropout, 'keep_prob', None) == 1,
    }
    for name in ('num_tasks', 'use_block_diagonal_matmul_pl', 'num_blocks_pl'):
      if p.Get(name) and name not in template:
        self.check.Fail(name, f'left alone, as {template.cls.__name__} has no such field')
      own |= {name: p.Get(name)} if p.Get(name) else {}
    checked = {name: value for name, value in own.items() if not idle.get(name)}
    sizes = {'input_dim': dim, 'hidden_layer_dims': [hidden_dim, self._width]}
    dense = self.check.Filled('fflayer_tpl', **sizes, **checked).Set(**own)
    if p.gated:
      dense.gated = [True, False]
    if p.num_tasks:
      return dense
    templates = dense.projection
    templates = templates if isinstance(templates, (list, tuple)) else [templates] * 2
    dense.projection = [
      one.Copy().Set(axes=one.axes or (('mlp', 'embed') if i else ('embed', 'mlp')))
      for i, one in enumerate(templates)
    ]
    return dense

  def FProp(
    self,
    theta: NestedMap,
    inputs: tf.Tensor,
    paddings: tf.Tensor | None,
    tasks: tf.Tensor | None = None,
  ) -> tf.Tensor:
    """Maps [..., input_dim] to [..., output_dim]. `paddings` is [...], or None."""
    if bool(self.params.num_tasks) == (tasks is None):
      self.check.Fail('num_tasks', 'above 0 if and only if FProp gets tasks')

    def Dense(x: tf.Tensor, padded: tf.Tensor | None) -> tf.Tensor:
      more = [tasks] * (tasks is not None) + [padded if self.mixes_positions else None]
      return self.fflayer.FProp(theta.fflayer, x, *more)

    return self._Around(theta, inputs, paddings, Dense)

  def _Around(
    self, theta: NestedMap, inputs: tf.Tensor, paddings: Any, dense: Callable[..., tf.Tensor]
  ) -> tf.Tensor:
    p, padded = self.params, None if paddings is None else paddings[..., None]
    x = inputs if padded is None or p.pass_padding else padding.ApplyPadding(padded, inputs)
    y = dense(self._Enter(theta, x), padded)
    if padded is not None and p.pass_padding:
      y, padded = padding.ApplyPadding(padded, y), None
    y = self._Norm(theta, 'post_layer_norm', y)
    if p.memory_augmentation:
      y += self.lsh_mem.FProp(theta.lsh_mem, y - x)
    if 'res_proj_layer' in self.children:
      x = self.res_proj_layer.FProp(theta.res_proj_layer, x, padded)
    return self._Leave(theta, x, y if p.residual_weight == 1 else y * p.residual_weight)


class TransformerMoeLayer(TransformerFeedForwardLayer):
  """The same with a `MixtureOfExperts` for the dense layers, on [batch, time, input_dim].

  `hidden_dim` is that of one expert.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    return super().Params().Set(fflayer_tpl=experts.MixtureOfExperts.Params())

  def _Dense(self, dim: int, hidden_dim: int, inner: hyperparams.Params) -> hyperparams.Params:
    self.check.Choice('output_dim', [0, dim])
    for name in ('gated', 'num_tasks', 'use_block_diagonal_matmul_pl', 'num_blocks_pl'):
      self.check.Choice(name, [self.Params().Get(name)])
    own = {'hidden_dim': hidden_dim, 'activation': self.params.activation, 'dropout': inner}
    return self.check.Filled('fflayer_tpl', input_dim=dim, **own)
