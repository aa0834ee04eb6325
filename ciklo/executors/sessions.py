"""The one place that opens TensorFlow sessions."""

import tensorflow as tf

Session = tf.compat.v1.Session
Config = tf.compat.v1.ConfigProto


def SerialConfig() -> Config:
  """Returns settings under which ops run one at a time, in the caller's thread, each on all cores.

  The order of the ops is then fixed. Rounding depends on it, since `AddN` sums into whichever
  input happens to be free.
  """
  return Config(inter_op_parallelism_threads=-1, device_count={'GPU': 0})


def Open(graph: tf.Graph, config: Config, target: str = '') -> Session:
  """Returns a session on `graph`, in this process or on the server `target`."""
  return Session(target, graph, config)
