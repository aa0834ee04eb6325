"""Names the numbers that pass between a model and the handling of its strings.

A runtime without TensorFlow's string ops, such as LiteRT, gets the part of `Inference` that lies
between such marks, and their names become those of its inputs and outputs.
"""

import re

import tensorflow as tf


def Mark(**tensors: tf.Tensor) -> list[tf.Tensor]:
  """Returns the tensors, in order, each known by its keyword."""
  return [tf.identity(x, f'border.{name}.') for name, x in tensors.items()]


def NameOf(op: tf.Operation) -> str | None:
  """Returns the keyword of an op that `Mark` has made."""
  found = re.search(r'(?:^|/)border\.(\w+)\.(_\d+)?$', op.name)
  return found[1] if found else None
