"""The `tf` that task files import: `import ciklo.compat as tf`.

It is TensorFlow 2 with the graph-mode names of TensorFlow 1. Nothing in TensorFlow is changed.
"""

from typing import Any

from absl import app
from absl import flags
from absl import logging
import tensorflow as _tf

tf1 = _tf.compat.v1
tf2 = _tf


class _Namespace:
  """A TensorFlow 2 module that falls back on its TensorFlow 1 namesake."""

  def __init__(self, *modules: Any) -> None:
    self._modules = modules

  def __getattr__(self, name: str) -> Any:
    for module in self._modules:
      if hasattr(module, name):
        return getattr(module, name)
    raise AttributeError(f"module '{self._modules[0].__name__}' has no attribute '{name}'")


_ROOT = _Namespace(_tf, tf1)
data = _Namespace(_tf.data, tf1.data)
io = _Namespace(_tf.io, tf1.io)
nn = _Namespace(_tf.nn, tf1.nn)
train = _Namespace(_tf.train, tf1.train)


def __getattr__(name: str) -> Any:
  if name == '__path__':  # This is a module, not a package.
    raise AttributeError(name)
  return getattr(_ROOT, name)
