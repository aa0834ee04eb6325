"""Masks on weights. `theta` has a weight times its mask, and `training.pruning` sets the masks."""

from collections.abc import Iterable, Iterator
import dataclasses
import re
from typing import NamedTuple

import tensorflow as tf

from ciklo.core.base import errors
from ciklo.core.config import carried
from ciklo.core.config import hyperparams
from ciklo.core.config import validation
from ciklo.core.model import base_layer
from ciklo.core.state import variables
from ciklo.core.state import weight_init

# Lingvo's names for the mask of a weight. The threshold's has that word in place of `mask`.
_NAMES = {'w': 'mask', 'wm': 'mask', 'w_proj': 'proj_mask'}


class Masked(NamedTuple):
  """A weight that is pruned.

  Attributes:
    weight: the variable.
    mask: of its shape, 1 where it is kept and 0 where it is removed.
    threshold: the smallest magnitude that the last update kept; for a stack, in each layer.
  """

  weight: tf.Variable
  mask: tf.Variable
  threshold: tf.Variable


def DefineFields(p: hyperparams.Params, what: str = 'the weight') -> None:
  """Declares `apply_pruning`, and refuses the compression that Lingvo has beside it."""
  carried.Rare(p, 'apply_pruning', False, f'Whether {what} has a mask for pruning.')
  carried.Refused(p, carried.NO_COMPRESSION, pruning_hparams_dict=None)


def AddToPruningCollections(
  weight: tf.Variable,
  mask: tf.Variable,
  threshold: tf.Variable,
  gradient: None = None,
  old_weight: None = None,
  old_old_weight: None = None,
) -> None:
  """Has training set two variables of a layer, which itself multiplies `weight` by `mask`."""
  spec = variables.SpecOf(weight)
  if any(x is not None for x in (gradient, old_weight, old_old_weight)):
    raise errors.UserError(f'{spec.name} cannot be pruned by its gradient, only by its magnitude.')
  if mask.trainable or threshold.trainable or mask.shape != weight.shape:
    raise errors.UserError(
      f'the mask of {spec.name} needs its shape, and like the threshold trainable=False.'
    )
  # They follow from the weights alone, so the replicas have nothing to exchange.
  for variable in (mask, threshold):
    own = variables.SpecOf(variable)
    variable.ciklo_spec = dataclasses.replace(own, kind=variables.Kind.COMMON, optional=True)
  mask.ciklo_spec = dataclasses.replace(mask.ciklo_spec, axes=spec.axes, split=spec.split)
  mask.ciklo_masks = weight, threshold


def AddMask(layer: base_layer.BaseLayer, name: str) -> None:
  """Gives the weight `name` of a layer its mask and threshold."""
  weight, key = layer.OwnVariables()[name], _NAMES.get(name, f'{name}_mask')
  key = name.replace('weight', 'mask') if re.fullmatch(r'weight_\d+', name) else key
  spec, constant = variables.SpecOf(weight), weight_init.WeightInit.Constant
  state = {
    key: weight_init.WeightParams(spec.shape[spec.stacked :], constant(1.0), spec.dtype),
    key.replace('mask', 'threshold'): weight_init.WeightParams([], constant(0.0), tf.float32),
  }
  for own, params in state.items():
    layer.CreateVariable(own, params, trainable=False)
  AddToPruningCollections(weight, *(layer.OwnVariables()[own] for own in state))
  layer.weight_masks[name] = key


def Among(candidates: Iterable[tf.Variable]) -> list[Masked]:
  """Returns what belongs to each mask among some variables."""
  masks = (x for x in candidates if hasattr(x, 'ciklo_masks'))
  return [Masked(x.ciklo_masks[0], x, x.ciklo_masks[1]) for x in masks]


def Detach(model: base_layer.BaseLayer) -> None:
  """Has `theta` do without the masks, for weights that are known to hold their zeros."""
  for layer in model.Walk():
    layer.weight_masks.clear()


def Matrices(
  model: base_layer.BaseLayer,
) -> Iterator[tuple[base_layer.BaseLayer, str, tf.Variable]]:
  """Yields the layer, key and variable of each matrix, filter and table that is not frozen."""
  for layer in model.Walk():
    for name, variable in layer.OwnVariables().items():
      spec = variables.SpecOf(variable)
      # Attention has a bias for each head, and a depthwise filter has lengths on two axes.
      has_rows = len(spec.shape) - spec.stacked > 1 and name not in ('b', 'g')
      if has_rows and variable.trainable and not spec.frozen:
        yield layer, name, variable


def Matching(
  check: validation.Validator, field: str, pattern: str, weights: Iterable[tf.Variable]
) -> list[tf.Variable]:
  """Returns the weights whose names contain the pattern of a field. There has to be one."""
  by_name = {variables.SpecOf(w).name: w for w in weights}
  try:
    names = list(filter(re.compile(pattern).search, by_name))
  except (re.error, TypeError):
    check.Fail(field, 'a regular expression')
  if not names:
    check.Fail(field, f'a pattern that matches a weight, such as {list(by_name)[:3]}')
  return [by_name[name] for name in names]


def Attach(model: base_layer.BaseLayer, train: hyperparams.Params, path: str) -> None:
  """Gives a finished model the masks that `train.pruned_weights` asks for."""
  if train.pruned_weights is None:
    return
  owners, check = list(Matrices(model)), validation.Validator(train, path)
  found = Matching(check, 'pruned_weights', train.pruned_weights, [w for *_, w in owners])
  chosen = {w.ref() for w in found} - {x.weight.ref() for x in Among(model.variables)}
  for layer, name, weight in owners:
    if weight.ref() in chosen and name not in layer.weight_masks:
      AddMask(layer, name)
