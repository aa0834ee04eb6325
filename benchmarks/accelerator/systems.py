"""GPT-2's training in Ciklo and in plain JAX. `Run` takes a call's steps, and gives their loss."""

import functools
import os
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.accelerator import bundle as bundle_lib
from benchmarks.accelerator import model
from ciklo.executors.pjrt import compiling


class _Compiled:
  compiled: Any

  def Describe(self) -> dict[str, Any]:
    """Returns the device, and XLA's figures for a step: it counts a loop's body once."""
    costs, scratch = (
      self.compiled.cost_analysis(),
      self.compiled.memory_analysis().temp_size_in_bytes,
    )
    figures = [costs['flops'], costs['bytes accessed'], scratch]
    return {'chip': jax.devices()[0].device_kind, 'by': f'jax {jax.__version__}', 'costs': figures}


class Ciklo(_Compiled):
  """The loop that the engine pjrt has lowered."""

  def __init__(self, bundle: bundle_lib.Bundle, flags: str = '') -> None:
    os.environ['XLA_FLAGS'] = f'{os.environ.get("XLA_FLAGS", "")} {flags}'.strip()
    sizes, self.compiled = model.Sizes(*bundle.notes['sizes']), bundle.Compile()

    def First(start: Any, shape: list[int], dtype: str) -> np.ndarray:
      if not isinstance(start, str):
        return np.full(shape, start, dtype)
      weight = sizes.Weight(start)
      return (weight.T if start.startswith('post') else weight).reshape(shape)

    self._state = bundle_lib.Place([First(*x) for x in bundle.notes['starts']])
    self._feed = bundle_lib.Place([np.int32([[sizes.steps, 0]]), *bundle.arrays['stacks']])
    self._written, self._loss = bundle.source.written, 2 * bundle.notes['metrics'].index('loss')

  def Run(self) -> float:
    results = bundle_lib.Call(self.compiled, *self._state, *self._feed)
    self._state[: self._written] = results[: self._written]
    sums, failed_at = map(np.asarray, results[self._written :])
    if sums[-1] or np.any(failed_at >= 0):
      raise RuntimeError('a step was rejected, or a check has failed.')
    return float(sums[self._loss] / sums[self._loss + 1])


class Jax(_Compiled):
  """One compiled loop with donated state, and on a GPU with cuDNN's attention."""

  def __init__(self, sizes: model.Sizes, ids: Any, labels: Any, as_ciklo: bool = False) -> None:
    """`as_ciklo` compiles with the engine's options, in place of XLA's defaults."""

    def Dense(*names: str) -> tuple[np.ndarray, np.ndarray]:
      weight = sizes.Weight(*names)
      return weight, np.zeros(weight.shape[1], 'f')

    norm = np.ones(sizes.width, 'f'), np.zeros(sizes.width, 'f')
    names = 'query', 'key', 'value', 'post', 'up', 'down'
    blocks = [(norm, norm, *(Dense(f'{x}_{i}') for x in names)) for i in range(sizes.layers)]
    weights = sizes.Weight('table'), sizes.Weight('places'), blocks, norm
    zeros = jax.tree.map(np.zeros_like, weights)
    self._state = jax.tree.map(jnp.array, (weights, zeros, zeros, np.float32(0)))
    self._feed = jax.device_put((ids, labels))
    loop = jax.jit(
      functools.partial(jax.lax.scan, functools.partial(_Step, sizes)), donate_argnums=0
    )
    options = compiling.Options(jax.devices()[0]) if as_ciklo else {}
    self.compiled = loop.lower(self._state, self._feed).compile(options)

  def Run(self) -> float:
    self._state, losses = self.compiled(self._state, self._feed)
    return float(np.mean(np.asarray(losses)))


def _Loss(sizes: model.Sizes, weights: Any, ids: Any, labels: Any) -> Any:
  def Norm(w: Any, x: Any) -> Any:
    unit = jax.nn.standardize(x.astype('f'), epsilon=model.NORM_EPSILON)
    return (unit * w[0] + w[1]).astype(x.dtype)

  def Dense(w: Any, x: Any) -> Any:
    return x @ w[0] + w[1]

  table, places, blocks, last = jax.tree.map(lambda w: w.astype(jnp.bfloat16), weights)
  kernel = 'cudnn' if jax.default_backend() == 'gpu' else 'xla'
  x = (table[ids] + places).reshape(-1, sizes.width)
  for first, second, *three, post, up, down in blocks:
    normed = Norm(first, x)
    heads = (Dense(w, normed).reshape(*ids.shape, sizes.heads, -1) for w in three)
    mixed = jax.nn.dot_product_attention(*heads, is_causal=True, implementation=kernel)
    x += Dense(post, mixed.reshape(x.shape))
    x += Dense(down, jax.nn.gelu(Dense(up, Norm(second, x))))
  logits = Norm(last, x) @ table.T
  wanted = labels.reshape(-1, 1) == jnp.arange(sizes.vocabulary)  # Its gradient is no scatter.
  return jnp.mean(jax.nn.logsumexp(logits.astype('f'), 1) - jnp.sum(logits * wanted, 1, 'f'))


def _Step(sizes: model.Sizes, state: Any, batch: Any) -> tuple[Any, Any]:
  (weights, means, squares, count), (beta1, beta2) = state, model.BETAS
  loss, grads = jax.value_and_grad(functools.partial(_Loss, sizes))(weights, *batch)
  norm = jnp.sqrt(sum(jnp.sum(g * g) for g in jax.tree.leaves(grads)))
  grads = jax.tree.map(lambda g: g * (model.CLIP / jnp.maximum(norm, model.CLIP)), grads)
  means = jax.tree.map(lambda m, g: beta1 * m + (1 - beta1) * g, means, grads)
  squares = jax.tree.map(lambda v, g: beta2 * v + (1 - beta2) * g * g, squares, grads)

  def Moved(w: Any, m: Any, v: Any) -> Any:
    m, v = m / (1 - beta1 ** (count + 1)), v / (1 - beta2 ** (count + 1))
    return w - model.LEARNING_RATE * (m / (jnp.sqrt(v) + model.EPSILON) + model.WEIGHT_DECAY * w)

  return (jax.tree.map(Moved, weights, means, squares), means, squares, count + 1), loss
