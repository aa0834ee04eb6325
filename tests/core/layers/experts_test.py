"""The mixture of experts against a loop over positions in NumPy."""

import math

import hypothesis
from hypothesis import strategies as st
import numpy as np
import pytest
import tensorflow as tf

from ciklo.core import cluster_factory
from ciklo.core import errors
from ciklo.core import layers
from ciklo.core.state import step_context

EXPERTS, DIM = 4, 3
X = np.random.RandomState(0).randn(3, 9, DIM).astype(np.float32)


def Layer(**fields):
  p = layers.MixtureOfExperts.Params().Set(name='moe', input_dim=DIM, hidden_dim=5)
  layer, rng = p.Set(num_experts=EXPERTS, **fields).Instantiate(), np.random.RandomState(1)
  for variable in layer.variables:
    variable.assign(np.float32(rng.randn(*variable.shape)))
  return layer


def Reference(w, x, paddings, k, factor):
  """Returns the outputs, the two losses, the share dropped and the highest load."""
  out, balance, z, dropped, loads = np.zeros_like(x), 0, 0, 0, np.zeros(EXPERTS)
  for row, padded, result in zip(x, paddings, out, strict=True):
    real = np.flatnonzero(padded == 0)
    asked, mass = np.zeros(EXPERTS), np.zeros(EXPERTS)
    for t in real:
      odds = np.exp(row[t] @ w.router)
      probs, z = odds / odds.sum(), z + math.log(odds.sum()) ** 2
      best, mass = np.argsort(-probs)[:k], mass + probs
      for e in best:
        asked[e] += 1
        if factor and asked[e] > math.ceil(factor * k * len(real) / EXPERTS):
          dropped += 1
          continue
        gate = probs[e] / (probs[best].sum() if k > 1 else 1)
        result[t] += gate * (np.maximum(row[t] @ w.wi[e] + w.bi[e], 0) @ w.wo[e] + w.bo[e])
    balance, loads = balance + EXPERTS * (asked / k) @ mass / max(len(real), 1), loads + asked / k
  total = max(np.sum(paddings == 0), 1)
  return out, [balance / total, z / total, dropped / k / total, loads.max() * EXPERTS / total]


@hypothesis.settings(max_examples=25)
@hypothesis.given(
  st.integers(1, EXPERTS),
  st.sampled_from([None, 0.25, 1.0, 1.25, 9.0]),
  st.lists(st.sampled_from([0, 0, 1]), min_size=27, max_size=27),
)
@hypothesis.example(2, 0.25, [1] * 14 + [0] * 13)
def test_outputs_losses_and_summaries_follow_the_definition(k, factor, flags):
  layer = Layer(top_k=k, capacity_factor=factor, balance_loss_weight=1.0, z_loss_weight=1.0)
  paddings, theta = np.float32(flags).reshape(3, 9), layer.theta.Transform(tf.identity)
  dirty = np.where(paddings[..., None], np.float32('nan'), X)
  with step_context.StepContext({}).Scope() as context:
    found = layer.FProp(theta, dirty, paddings[..., None])
  wanted, numbers = Reference(theta.Transform(np.array), X, paddings, k, factor)
  np.testing.assert_allclose(found, wanted, atol=1e-4)
  losses, scalars = (context.Recorded(step_context.Effect[x]) for x in ('LOSS', 'SCALAR'))
  reported = [losses['experts_balance'], losses['experts_z']]
  reported += [tf.math.divide_no_nan(*scalars[f'experts/{x}']) for x in ('dropped', 'highest_load')]
  np.testing.assert_allclose(reported, numbers, atol=1e-4)


def test_evaluation_drops_nothing_and_so_equals_decoding():
  layer = Layer(capacity_factor=0.25)
  with cluster_factory.SetEval(True):
    whole, stepwise = layer(X), tf.concat([layer(X[:, t : t + 1]) for t in range(9)], 1)
  np.testing.assert_allclose(whole, stepwise, atol=1e-5)
  assert not np.allclose(whole, layer(X), atol=0.1)


def test_an_expert_starts_as_a_layer_of_its_own_would():
  p = layers.MixtureOfExperts.Params().Set(name='moe', input_dim=40, hidden_dim=60, num_experts=16)
  assert np.abs(p.Instantiate().vars.wi).max() == pytest.approx(math.sqrt(6 / 100), 0.01)


@pytest.mark.parametrize(
  'field, value', [('top_k', 5), ('capacity_factor', 0), ('z_loss_weight', -1)]
)
def test_a_field_out_of_range_is_named(field, value):
  with pytest.raises(errors.UserError, match=f'moe.{field} is'):
    Layer(**{field: value})
