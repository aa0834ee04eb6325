"""Names for groups of ops."""

from collections.abc import Iterator
import contextlib

import tensorflow as tf


@contextlib.contextmanager
def NameScopeDecorator(name: str) -> Iterator[None]:
  """Decorates a function, so that its ops are in a name scope."""
  with tf.compat.v1.name_scope(name):
    yield
