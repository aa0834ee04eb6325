"""The table of a model's size, by layer and by variable."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from ciklo.core.model import base_layer
from ciklo.core.state import variables


def NumParameters(layer: base_layer.BaseLayer) -> int:
  """Returns the number of values in the weights of a layer and its descendants, frozen or not."""
  return sum(v.shape.num_elements() for v in layer.trainable_variables)


def Shares(root: base_layer.BaseLayer, trained: Sequence[tf.Variable] | None = None) -> str:
  """Returns ' (N trained, M frozen)', or nothing if all weights are trained."""
  frozen = sum(ref.deref().shape.num_elements() for ref in _Frozen(root, trained))
  return f' ({NumParameters(root) - frozen:,} trained, {frozen:,} frozen)' if frozen else ''


def _Frozen(root: base_layer.BaseLayer, trained: Sequence[tf.Variable] | None) -> set[Any]:
  if trained is None:
    return {v.ref() for v in root.trainable_variables if variables.IsFrozen(v)}
  return {v.ref() for v in root.trainable_variables} - {v.ref() for v in trained}


def Table(root: base_layer.BaseLayer, trained: Sequence[tf.Variable] | None = None) -> str:
  """Returns the text of `model_analysis.txt`. `trained` has the learners' weights, if known."""
  frozen = _Frozen(root, trained)
  layers = [
    (layer.path, type(layer).__name__, f'{NumParameters(layer):,}') for layer in root.Walk()
  ]

  def Row(variable: tf.Variable) -> tuple[str, str, str]:
    shape = f'{variable.dtype.name}{variable.shape.as_list()}' + ' state' * (not variable.trainable)
    shape += ' frozen' * (variable.ref() in frozen)
    return variables.SpecOf(variable).name, shape, f'{variable.shape.num_elements():,}'

  tables = [
    [('layer', 'class', 'parameters'), *layers],
    [('variable', 'shape', 'size'), *map(Row, root.variables)],
  ]
  a, b, c = (max(len(row[i]) for table in tables for row in table) for i in range(3))
  texts = [''.join(f'{x:{a}}  {y:{b}}  {z:>{c}}\n' for x, y, z in table) for table in tables]
  return '\n'.join([*texts, f'total #params: {NumParameters(root):,}{Shares(root, trained)}\n'])
