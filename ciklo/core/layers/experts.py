"""A mixture of feed-forward experts (Shazeer et al., 2017; Lepikhin et al., 2020)."""

import math
from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.layers import activations
from ciklo.core.layers import dropout
from ciklo.core.model import base_layer
from ciklo.core.state import step_context
from ciklo.core.state import weight_init
from ciklo.core.summaries import summary_utils
from ciklo.core.tensors import padding
from ciklo.core.tensors import shapes


class MixtureOfExperts(base_layer.BaseLayer):
  """Sends each position through its `top_k` of several two-layer networks, and weighs the results.

  Each row is routed by itself. An expert takes its positions in order until it is full, so none
  depends on a later one or on another row. A position that no expert takes gives 0.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('input_dim', 0, 'Channels in and out.')
    p.Define('hidden_dim', 0, 'Channels within an expert.')
    p.Define('activation', 'RELU', 'The activation there.')
    p.Define('dropout', dropout.DropoutLayer.Params(), 'The dropout there.')
    p.Define('num_experts', 8, 'Number of experts.')
    p.Define('top_k', 2, 'Experts for each position. The gates of several are scaled to sum to 1.')
    p.Define(
      'capacity_factor',
      1.25,
      "In training an expert takes this times an even share of a row's real positions, rounded up. "
      'None drops nothing.',
    )
    p.Define('eval_capacity_factor', None, 'The same in evaluation. Decoding drops nothing.')
    p.Define('balance_loss_weight', 0.01, 'Factor on a loss that is 1 when the load is even.')
    p.Define('z_loss_weight', 0.001, "Factor on the squared log-sum-exp of the router's logits.")
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    check = self.check
    if check.Integer('top_k') > check.Integer('num_experts'):
      check.Fail('top_k', f'at most num_experts, {params.num_experts}')
    check.Choice('activation', activations.BY_NAME)
    for field in ('capacity_factor', 'eval_capacity_factor'):
      check.Number(field, ends='(]', optional=True)
    for field in ('balance_loss_weight', 'z_loss_weight'):
      check.Number(field)
    self.CreateChild('dropout', params.dropout)

  def _CreateLayerVariables(self) -> None:
    p = self.params
    dim, hidden, count = map(self.check.Integer, ['input_dim', 'hidden_dim', 'num_experts'])
    zeros = weight_init.WeightInit.Constant(0.0)
    self.CreateVariable(
      'router', weight_init.WeightParams([dim, count], p.params_init, p.dtype, axes=['embed', None])
    )
    for name, shape, init, axes, dims in [
      ('wi', [dim, hidden], p.params_init, ['embed', 'mlp'], [1, 2]),
      ('bi', [hidden], zeros, ['mlp'], [2]),
      ('wo', [hidden, dim], p.params_init, ['mlp', 'embed'], [2, 1]),
      ('bo', [dim], zeros, ['embed'], [1]),
    ]:
      weights = self._WeightParams([count, *shape], init, ['expert', *axes], [0, *dims], 3)
      self.CreateVariable(name, weights)

  def FProp(
    self, theta: NestedMap, inputs: tf.Tensor, paddings: tf.Tensor | None = None
  ) -> tf.Tensor:
    """Maps [batch, time, input_dim] to the same. `paddings` is [batch, time, 1], or None."""
    p = self.params
    x = self._CastToFPropDtype(shapes.HasShape(inputs, [-1, -1, p.input_dim]))
    real = tf.ones([*shapes.GetShape(x)[:2], 1])
    if paddings is not None:
      x, real = padding.ApplyPadding(paddings, x), padding.ApplyPadding(paddings, real)
    gates, slots = self.Route(theta, x, real)
    by_row, slots = ['batch', None, None, None], tf.cast(slots, x.dtype)
    slots = self._Shard(slots, by_row)
    # From the devices of the rows to those of the experts, and back.
    taken = self._Shard(tf.einsum('btec,btd->ebcd', slots, x), [None, 'batch', None, None])
    taken = self._ByExpert(taken, 'embed')
    hidden = tf.einsum('ebcd,edh->ebch', taken, theta.wi) + theta.bi[:, None, None]
    hidden = self._Dropped(theta, activations.BY_NAME[p.activation](self._ByExpert(hidden, 'mlp')))
    out = tf.einsum('ebch,ehd->ebcd', hidden, theta.wo) + theta.bo[:, None, None]
    out = self._Shard(self._ByExpert(out, 'embed'), [None, 'batch', None, None])
    out = tf.einsum('btec,ebcd->btd', slots * tf.cast(gates, x.dtype)[..., None], out)
    return self._Shard(out, ['batch', 'length', 'embed'], p.activation_split_dims_mapping)

  def Route(self, theta: NestedMap, x: tf.Tensor, real: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns gates [batch, time, experts], and 0 or 1 for [batch, time, experts, capacity].

    `real` is [batch, time, 1], and 0 where padded. Routing is in 32 bits.
    """
    p = self.params
    logits = tf.einsum('btd,de->bte', tf.cast(x, tf.float32), tf.cast(theta.router, tf.float32))
    logits = self._Shard(logits, ['batch', None, None])
    probs, chosen = tf.nn.softmax(logits), tf.zeros_like(logits)
    for _ in range(p.top_k):
      chosen += tf.one_hot(tf.argmax(tf.where(chosen > 0, -1.0, probs), -1), p.num_experts)
    gates = probs * chosen
    if p.top_k > 1:
      gates /= tf.reduce_sum(gates, -1, keepdims=True)
    chosen, counts = chosen * real, tf.reduce_sum(real, 1, keepdims=True)
    places = tf.cast(tf.cumsum(chosen, 1, exclusive=True), tf.int32)
    kept = chosen * tf.cast(places < self._Capacity(tf.cast(counts, tf.int32)), tf.float32)
    self._Report(logits, probs * real, chosen, kept, real)
    return gates, tf.one_hot(places, self._Capacity(shapes.GetShape(x)[1])) * kept[..., None]

  def _Capacity(self, positions: Any) -> Any:
    """Returns the most that an expert takes of so many. Whole numbers round alike everywhere."""
    p = self.params
    factor = p.eval_capacity_factor if self.do_eval else p.capacity_factor
    whole = 1000 * p.num_experts
    share = whole if factor is None else min(math.ceil(round(1000 * factor * p.top_k, 6)), whole)
    common = math.gcd(share, whole)
    return -(-positions * (share // common) // (whole // common))

  def _Report(
    self, logits: tf.Tensor, probs: tf.Tensor, chosen: tf.Tensor, kept: tf.Tensor, real: tf.Tensor
  ) -> None:
    """Adds the losses of Fedus et al. (2021) and Zoph et al. (2022), and the summaries."""
    if not ((context := step_context.Current()) and context.reachable):
      return  # As in a search.
    p, mean = self.params, tf.math.divide_no_nan
    counts, loads = tf.reduce_sum(real, [1, 2]), tf.reduce_sum(chosen, 1) / p.top_k
    total, even = tf.reduce_sum(counts), 1 / p.num_experts
    by_row = mean(tf.reduce_sum(loads * tf.reduce_sum(probs, 1), -1), counts) / even
    z = tf.square(tf.reduce_logsumexp(logits, -1, keepdims=True)) * real
    for name, terms in (('balance', by_row), ('z', z)):
      if weight := p.Get(f'{name}_loss_weight'):
        step_context.AddAuxLoss(f'experts_{name}', weight * mean(tf.reduce_sum(terms), total))
    dropped = mean(tf.reduce_sum(chosen - kept), p.top_k * total)
    summary_utils.scalar('experts/dropped', dropped, total)
    busiest = mean(tf.reduce_max(tf.reduce_sum(loads, 0)), even * total)
    summary_utils.scalar('experts/highest_load', busiest, total)
    summary_utils.histogram('experts/load', mean(tf.reduce_sum(loads, 0), even * total))

  def _ByExpert(self, x: tf.Tensor, channels: str) -> tf.Tensor:
    return self._Shard(x, ['expert', 'batch', None, channels])

  def _Dropped(self, theta: NestedMap, hidden: tf.Tensor) -> tf.Tensor:
    """A mask starts with the batch."""
    if self.dropout.params.keep_prob == 1:
      return hidden
    dropped = self.dropout.FProp(theta.dropout, tf.transpose(hidden, [1, 0, 2, 3]))
    return tf.transpose(dropped, [1, 0, 2, 3])
