"""What is Muon's own. `optimizer_test` has the checks that every rule passes."""

import numpy as np
import pytest
import tensorflow as tf

from ciklo.core import errors
from ciklo.core import optimizer
from ciklo.core import py_utils
from ciklo.core.state import variables


def Moved(p, start, grads, axes=()):
  """Returns the weight after all gradients, at the rate 0.1, and the names of its slots."""
  store = variables.Store(tf.Graph(), '')
  with store.graph.as_default(), store.Scope(), tf.compat.v1.Session() as session:
    spec = variables.Spec('w', variables.Kind.WEIGHT, axes=axes, stacked='layers' in axes)
    w = variables.Create(spec, start.shape, tf.float32, lambda: tf.constant(start, tf.float32))
    grad = tf.compat.v1.placeholder(tf.float32, start.shape)
    update = p.Instantiate().Apply(0.1, py_utils.NestedMap(w=optimizer.VarGrad(w, grad)))
    session.run(tf.compat.v1.global_variables_initializer())
    for one in grads:
      session.run(update, {grad: one})
    return session.run(w), {name for name in store.by_name if name.startswith('w/')}


def BySvd(w, grads, nesterov=True):
  """Newton-Schulz leaves the singular vectors alone, and applies a polynomial to the values."""
  velocity = 0
  for g in grads:
    velocity = 0.95 * velocity + g
    u, s, vt = np.linalg.svd(g + 0.95 * velocity if nesterov else velocity, full_matrices=False)
    s /= np.linalg.norm(s, axis=-1, keepdims=True)
    for _ in range(5):
      s = 3.4445 * s - 4.775 * s**3 + 2.0315 * s**5
    w = (1 - 0.1 * 0.01) * w - 0.1 * 0.2 * max(w.shape[-2:]) ** 0.5 * (u * s[..., None, :]) @ vt
  return w


def Drawn(shape):
  start, *grads = np.random.RandomState(0).randn(4, *shape)
  return start, np.array(grads)


@pytest.mark.parametrize(
  'shape, axes, as_matrices',
  [
    ([3, 7], (), [3, 7]),
    ([7, 3], ('embed', 'mlp'), [7, 3]),
    ([5, 2, 3], ('embed', 'heads', None), [5, 6]),
    ([5, 1, 3], ('embed', 'heads', None), [5, 3]),
    ([2, 2, 3, 4], (None, None, None, 'channels'), [12, 4]),
    ([2, 5, 2, 3], ('layers', 'embed', 'heads', None), [2, 5, 6]),
    ([2, 3, 4, 5], ('layers', 'expert', 'embed', 'mlp'), [2, 3, 4, 5]),
  ],
)
def test_each_matrix_of_a_weight_moves_as_its_singular_values_say(shape, axes, as_matrices):
  start, grads = Drawn(shape)
  found, slots = Moved(optimizer.Muon.Params(), start, grads, axes)
  wanted = BySvd(start.reshape(as_matrices), grads.reshape(-1, *as_matrices))
  np.testing.assert_allclose(found, wanted.reshape(shape), atol=1e-5)
  assert slots == {'w/Muon'}


def test_it_need_not_look_ahead_and_no_gradient_moves_nothing():
  start, grads = Drawn([4, 4])
  found, _ = Moved(optimizer.Muon.Params().Set(use_nesterov=False), start, grads)
  np.testing.assert_allclose(found, BySvd(start, grads, nesterov=False), atol=1e-5)
  found, _ = Moved(optimizer.Muon.Params().Set(weight_decay=0), start, 0 * grads)
  np.testing.assert_array_equal(found, np.float32(start))


@pytest.mark.parametrize(
  'shape, axes, pattern',
  [
    ([], (), None),
    ([4], (), None),
    ([4, 1], (), None),
    ([6, 3], ('vocab', 'embed'), None),
    ([2, 3], ('heads', None), None),
    ([2, 3], ('expert', 'mlp'), None),
    ([2, 3], ('layers', None), None),
    ([2, 3], (), '^w$'),
  ],
)
def test_all_else_moves_by_adamw(shape, axes, pattern):
  rules = optimizer.Muon.Params().Set(adamw_pattern=pattern), optimizer.AdamW.Params()
  found, wanted = (Moved(p, *Drawn(shape), axes) for p in rules)
  np.testing.assert_equal(found, wanted)


@pytest.mark.parametrize(
  'field, value',
  [('adamw_pattern', '('), ('adamw_pattern', 'none'), ('momentum', 1), ('num_iterations', 0)],
)
def test_a_bad_field_is_named(field, value):
  with pytest.raises(errors.UserError, match=f'{field} is'):
    Moved(optimizer.Muon.Params().Set(**{field: value}), *Drawn([2, 2]))
