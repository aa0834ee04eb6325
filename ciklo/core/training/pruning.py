"""Gradual magnitude pruning (Zhu and Gupta, 2017).

From step t0 to t1 the share of a weight that is removed is

  target + (initial - target) * (1 - (t - t0) / (t1 - t0))^exponent.

What is removed is set to 0, in the moving average too, so whatever reads a checkpoint gets zeros.
"""

from collections.abc import Callable, Mapping, Sequence
import functools
import logging
import math
import re
from typing import Any

import tensorflow as tf

from ciklo.core.base import errors
from ciklo.core.config import carried
from ciklo.core.config import hyperparams
from ciklo.core.config import validation
from ciklo.core.layers import pruned
from ciklo.core.state import step_context
from ciklo.core.state import variables
from ciklo.core.summaries import summary_utils
from ciklo.core.training import optimizer

log = logging.getLogger('ciklo')

_FIELD = 'task.train.pruning_hparams_dict'
_DEFAULTS = {
  'name': 'model_pruning',
  'begin_pruning_step': 0,
  'end_pruning_step': -1,
  'pruning_frequency': 10,
  'initial_sparsity': 0.0,
  'target_sparsity': 0.5,
  'sparsity_function_begin_step': 0,
  'sparsity_function_end_step': 100,
  'sparsity_function_exponent': 3.0,
  'weight_sparsity_map': [''],
  'block_height': 1,
  'block_width': 1,
  'block_dims_map': [''],
  'block_pooling_function': 'AVG',
}
# The library `model_pruning` has these too. The first two change no result there either.
_HINTS = {'nbins': 256, 'use_tpu': False}
_REFUSED = {
  'threshold_decay': 0.0,
  'prune_option': 'weight',
  'gradient_decay_rate': 0.99,
  'group_pruning': False,
  'group_sparsity_map': [''],
  'group_block_dims_map': [''],
  'alpha_decrement_value': 0.01,
  'begin_compression_step': 0,
  'end_compression_step': -1,
  'compression_frequency': 10,
  'compression_option': 0,
  'rank': 7,
  'block_size': 1,
  'input_block_size': 1,
  'update_option': 0,
  'run_update_interval_check': 1,
  'pruning_fraction': 0.4,
  'use_collection': True,
}


def DefineFields(train: hyperparams.Params) -> None:
  """Declares the fields of `task.train` for pruning."""
  carried.Rare(
    train,
    'pruning_hparams_dict',
    None,
    "When and how far weights with masks are pruned, such as {'target_sparsity': 0.8}.",
  )
  carried.Rare(
    train,
    'pruned_weights',
    None,
    "If set, the matrices and filters whose names contain this pattern get masks; '.' is all.",
  )


def Settings(given: Any) -> Any:
  """Returns `pruning_hparams_dict` with its defaults, as params that have been checked."""
  if not isinstance(given, Mapping):
    raise errors.UserError(f"{_FIELD} has to be a dict, such as {{'target_sparsity': 0.8}}.")
  p, known = hyperparams.Params(), _DEFAULTS | _HINTS | _REFUSED
  for key in given.keys() - known.keys():
    raise errors.UserError(f'{_FIELD} has no key {key!r}.{errors.Suggest(str(key), _DEFAULTS)}')
  for key, default in known.items():
    p.Define(key, given.get(key, default), '')
  check = validation.Validator(p, _FIELD)
  for key in (key for key, default in _REFUSED.items() if p.Get(key) != default):
    check.Fail(key, f'{_REFUSED[key]!r}, as Ciklo prunes each weight by its present magnitudes')
  if not (isinstance(p.name, str) and re.fullmatch(r'[A-Za-z0-9][\w./-]*', p.name, re.ASCII)):
    check.Fail('name', 'a name for variables')
  for key in ('begin_pruning_step', 'sparsity_function_begin_step'):
    p.Set(**{key: check.Integer(key, minimum=0)})
  if p.end_pruning_step != -1:
    p.end_pruning_step = check.Integer('end_pruning_step', p.begin_pruning_step + 1)
  check.Integer('sparsity_function_end_step', p.sparsity_function_begin_step + 1)
  p.pruning_frequency = check.Integer('pruning_frequency')
  check.Number('sparsity_function_exponent', ends='(]')
  check.Number('initial_sparsity', 0, 1, '[)')
  check.Number('target_sparsity', 0, 1, '()')
  check.Choice('block_pooling_function', ['AVG', 'MAX'])
  for key in ('block_height', 'block_width'):
    if not check.Integer(key, minimum=-1):
      check.Fail(key, 'above 0, or -1 for the whole side')
  return p


def Sparsity(settings: Any, step: Any) -> tf.Tensor:
  """Returns the share that an update at `step` removes."""
  p, step = settings, tf.cast(step, tf.float32)
  begin, end = p.sparsity_function_begin_step, p.sparsity_function_end_step
  left = 1 - tf.clip_by_value((step - begin) / (end - begin), 0, 1)
  gap = p.initial_sparsity - p.target_sparsity
  return p.target_sparsity + gap * left ** float(p.sparsity_function_exponent)


def Largest(scores: tf.Tensor, sparsity: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
  """Returns which of [layers, n] each layer keeps, and its least of those. Ties go to the first."""
  n = scores.shape[1]
  last = tf.clip_by_value(tf.cast(tf.round(n * (1 - sparsity)), tf.int32), 1, n) - 1
  least, place = (tf.gather(x, last, axis=1)[:, None] for x in tf.math.top_k(scores, n))
  return (scores > least) | (tf.equal(scores, least) & (tf.range(n) <= place)), least[:, 0]


def NewMask(
  w: tf.Tensor, sparsity: tf.Tensor, block: Sequence[int], pooling: str
) -> tuple[tf.Tensor, tf.Tensor]:
  """Returns what to keep of [layers, rows, columns] in whole blocks, and each layer's threshold."""
  layers, *sides = w.shape
  height, width = (side if size < 0 else size for side, size in zip(sides, block, strict=True))
  down, across = -(-sides[0] // height), -(-sides[1] // width)

  def Blocks(x: tf.Tensor) -> tf.Tensor:
    x = tf.pad(x, [[0, 0], [0, down * height - sides[0]], [0, across * width - sides[1]]])
    return tf.reshape(x, [layers, down, height, across, width])

  sizes = Blocks(tf.abs(tf.cast(w, tf.float32)))
  if pooling == 'MAX' or height * width == 1:
    scores = tf.reduce_max(sizes, [2, 4])
  else:
    scores = tf.reduce_sum(sizes, [2, 4]) / tf.reduce_sum(Blocks(tf.ones(w.shape)), [2, 4])
  kept, threshold = Largest(tf.reshape(scores, [layers, -1]), sparsity)
  kept = tf.broadcast_to(tf.reshape(kept, [layers, down, 1, across, 1]), sizes.shape)
  return tf.reshape(kept, [layers, down * height, -1])[:, : sides[0], : sides[1]], threshold


class Pruner:
  """Renews a task's masks when that is due, and after each step zeroes what they remove."""

  def __init__(self, task: Any) -> None:
    train = task.params.train
    self._masked = [x for x in pruned.Among(task.variables) if not variables.IsFrozen(x.weight)]
    self._settings: Any = None
    if train.pruning_hparams_dict is None or train.pruning_hparams_dict == {}:
      return
    p = self._settings = Settings(train.pruning_hparams_dict)
    if not self._masked:
      raise errors.UserError(
        f'{_FIELD} is set, but no weight that is trained has a mask. Set train.pruned_weights to '
        "'.' for all matrices and filters, or apply_pruning on some layers."
      )
    self._targets = self._ByWeight('weight_sparsity_map', _Share, p.target_sparsity, '0.9')
    block = int(p.block_height), int(p.block_width)
    self._blocks = self._ByWeight('block_dims_map', _Block, block, '4x1')
    self._last = variables.Scalar(
      f'{p.name}/last_mask_update_step', variables.Kind.TRAINER, dtype=tf.int32
    )
    _WarnIfShort(p, train.max_steps)

  def Update(self, accepted: tf.Tensor, averages: Mapping[Any, tf.Variable]) -> None:
    """Follows the learners in a step. `averages` are by `variable.ref()`."""
    if self._settings is not None:
      self._Renew(accepted)
    kept = []
    for weight, mask, _ in self._masked:
      keep = tf.not_equal(step_context.Read(mask), 0)
      # A removed value has no gradient, but momentum would carry it on.
      for variable in (weight, *[averages[ref] for ref in [weight.ref()] if ref in averages]):
        step_context.Write(variable, _Kept(keep, step_context.Read(variable)))
      kept.append(tf.reduce_sum(tf.cast(step_context.Read(mask), tf.float32)))
      name = variables.SpecOf(weight).name.removesuffix('/var')
      summary_utils.scalar(f'sparsity/{name}', 1 - kept[-1] / math.prod(mask.shape))
    if kept:
      total = sum(math.prod(x.mask.shape) for x in self._masked)
      summary_utils.scalar('sparsity/all', 1 - tf.reduce_sum(tf.stack(kept)) / total)

  def _Renew(self, accepted: tf.Tensor) -> None:
    p, step = self._settings, tf.cast(step_context.GetGlobalStep(), tf.int32)
    due = accepted & (step >= p.begin_pruning_step)
    due &= step - step_context.Read(self._last) >= p.pruning_frequency
    if p.end_pruning_step >= 0:
      due &= step <= p.end_pruning_step
    weights = [step_context.Read(x.weight) for x in self._masked]

    def Compute(old: list[tf.Tensor]) -> list[tf.Tensor]:
      new, progress = [step], Sparsity(p, step) / p.target_sparsity
      for i, (one, w) in enumerate(zip(self._masked, weights, strict=True)):
        layers = w.shape[0] if variables.SpecOf(one.weight).stacked else 1
        w = tf.reshape(_Kept(tf.not_equal(old[1 + 2 * i], 0), w), [layers, -1, w.shape[-1]])
        found = NewMask(w, progress * self._targets[i], self._blocks[i], p.block_pooling_function)
        pairs = zip(found, (one.mask, one.threshold), strict=True)
        new += [tf.reshape(tf.cast(x, variable.dtype), variable.shape) for x, variable in pairs]
      return new

    state = [variable for x in self._masked for variable in (x.mask, x.threshold)]
    optimizer.WriteIf(due, [self._last, *state], Compute)

  def _ByWeight(self, key: str, parse: Callable[[str], Any], default: Any, like: str) -> list[Any]:
    """Reads a list of 'pattern:value', and returns a value for each weight."""
    check, entries = validation.Validator(self._settings, _FIELD), self._settings.Get(key)
    form = f"a list such as ['softmax:{like}']"
    if not isinstance(entries, (list, tuple)) or not all(isinstance(x, str) for x in entries):
      check.Fail(key, form)
    found: dict[Any, Any] = {}
    for pattern, _, text in (entry.rpartition(':') for entry in entries if entry):
      if not pattern or (value := parse(text)) is None:
        check.Fail(key, form)
      for weight in pruned.Matching(check, key, pattern, [x.weight for x in self._masked]):
        if weight.ref() in found:
          check.Fail(key, f'a list that matches {variables.SpecOf(weight).name} only once')
        found[weight.ref()] = value
    return [found.get(x.weight.ref(), default) for x in self._masked]


def _Kept(keep: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
  return tf.where(keep, x, tf.zeros([], x.dtype))  # A product would leave -0.


def _Share(text: str) -> float | None:
  try:
    return float(text) if 0 <= float(text) < 1 else None
  except ValueError:
    return None


def _Block(text: str) -> tuple[int, ...] | None:
  match = re.fullmatch(r'(-1|[1-9][0-9]{0,8})x(-1|[1-9][0-9]{0,8})', text)
  return tuple(map(int, match.groups())) if match else None


def _WarnIfShort(p: Any, max_steps: int) -> None:
  first = max(p.begin_pruning_step, p.pruning_frequency)
  end = max_steps - 1 if p.end_pruning_step < 0 else min(max_steps - 1, p.end_pruning_step)
  last = end - (end - first) % p.pruning_frequency
  needed = first if p.initial_sparsity == p.target_sparsity else p.sparsity_function_end_step
  if last < max(first, needed):
    _Warn(f'the last is at step {last:,}' if last >= first else 'there is none', int(needed))


@functools.cache  # Each program that takes moving averages builds a pruner.
def _Warn(found: str, needed: int) -> None:
  log.warning(
    f'{_FIELD}: target_sparsity needs an update of the masks at step {needed:,} or later, and '
    f'{found}. See end_pruning_step, pruning_frequency and train.max_steps.'
  )
