"""The CPUs and GPUs of this process."""

import tensorflow as tf

from ciklo.core import errors
from ciklo.executors import sessions
from ciklo.executors.devices import device


def Open(kind: str | None = None, num_replicas: int | None = None) -> device.Device:
  """Returns replicas on 'cpu' or 'gpu'; by default on all GPUs, or else one on the CPU."""
  gpus = 0 if kind == 'cpu' else len(tf.config.list_physical_devices('GPU'))
  if kind != 'gpu' and not gpus:
    names = [f'/device:CPU:{i}' for i in range(num_replicas or 1)]
    return device.Device(names, sessions.CpuConfig(len(names)))
  if gpus < (num_replicas or 1):
    raise errors.UserError(
      f'{num_replicas or 1} GPU(s) were asked for, and TensorFlow sees {gpus}. '
      '--run_locally=cpu runs without any.'
    )
  return device.Device(
    [f'/device:GPU:{i}' for i in range(num_replicas or gpus)], sessions.GpuConfig()
  )
