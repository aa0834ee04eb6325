"""The toy experiment, in a process that meets the fault which its environment names."""

import itertools
import os
import resource
import signal
import threading

import tensorflow as tf

from ciklo import model_registry
from tests.support import toys


@model_registry.RegisterSingleTaskModel
class Toy(toys.Toy):
  pass


def _KillAfter(count):
  """Dies right after that many changes that saving makes to the file system."""
  changes = itertools.count(1)

  def Counted(change):
    def Run(*args, **kwargs):
      try:
        return change(*args, **kwargs)
      finally:
        if threading.current_thread().name == 'saver' and next(changes) == count:
          os.kill(os.getpid(), signal.SIGKILL)

    return Run

  tf.raw_ops.SaveV2 = Counted(tf.raw_ops.SaveV2)
  tf.io.gfile.rename, tf.io.gfile.remove = map(Counted, (tf.io.gfile.rename, tf.io.gfile.remove))


if 'KILL_AFTER_CHANGES' in os.environ:
  _KillAfter(int(os.environ['KILL_AFTER_CHANGES']))
if 'MAX_FILE_BYTES' in os.environ:
  resource.setrlimit(resource.RLIMIT_FSIZE, (int(os.environ['MAX_FILE_BYTES']),) * 2)
