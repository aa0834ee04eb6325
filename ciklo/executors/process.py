"""What a command does before and around TensorFlow. Importing this does not import TensorFlow."""

from collections.abc import Callable, Iterator
import contextlib
import ctypes
import gc
import io
import logging
import os
import platform
import sys
import tempfile
import threading
import traceback
from typing import NoReturn

import tqdm

from ciklo.core.base import errors
from ciklo.executors.base import environment
from ciklo.executors.base import executables

log = logging.getLogger('ciklo')

NO_TPU = environment.NO_TPU


class _AboveProgressBar(logging.Handler):
  def __init__(self) -> None:
    super().__init__()
    self._last_message = ''

  def emit(self, record: logging.LogRecord) -> None:
    # Two programs on one data set would both warn of it.
    last, self._last_message = self._last_message, record.getMessage()
    if record.levelno == logging.WARNING and last == self._last_message:
      return
    prefix = 'warning: ' if record.levelno == logging.WARNING else ''
    with contextlib.suppress(
      OSError
    ):  # A closed terminal or a full disk loses the line, not the run.
      tqdm.tqdm.write(prefix + record.getMessage(), sys.stderr)


def ImportTensorFlow(on_tpu: bool = False) -> None:
  """Imports TensorFlow quietly, with oneDNN on where it is built in.

  oneDNN speeds up uncompiled convolutions and matrix products on every x86 processor, but
  TensorFlow turns it on only for some. Variables that the user has set are left alone.
  If `on_tpu`, this process takes the machine's TPU; otherwise libtpu is kept from looking for one.
  """
  environment.ShareGpus(os.environ)
  if 'tensorflow' in sys.modules:
    return
  verbose = os.environ.setdefault('TF_CPP_MIN_LOG_LEVEL', '3') in ('0', '1')
  os.environ.setdefault('GRPC_VERBOSITY', 'NONE')
  (environment.TakeTpu if on_tpu else environment.LeaveTpu)(os.environ)
  _KeepFreedMemory()
  if platform.machine().lower() in ('x86_64', 'amd64'):
    os.environ.setdefault('TF_ENABLE_ONEDNN_OPTS', '1')
  # TensorFlow imports JAX and Keras if it can, which takes a second each. It has the first for a
  # converter that is of no use here, and it loads the second on first use all the same.
  hidden = [name for name in ('jax', 'keras.src.optimizers') if name not in sys.modules]
  sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
  collects = gc.isenabled()
  gc.disable()  # It would search all of TensorFlow again and again, and find nothing.
  try:
    with contextlib.nullcontext() if verbose else HeldBackStderr():
      import tensorflow as tf
  finally:
    for name in hidden:
      del sys.modules[name]
    if collects:
      gc.freeze()
      gc.enable()
  if not verbose:
    tf.get_logger().setLevel(logging.ERROR)


def _KeepFreedMemory() -> None:
  """Stops glibc from handing back each large tensor, whose pages the next step would fault in."""
  if platform.libc_ver()[0] == 'glibc' and not any(x.startswith('MALLOC_') for x in os.environ):
    trim_threshold, top_pad, mmap_max = -1, -2, -4
    for option, value in ((trim_threshold, 2**31 - 1), (top_pad, 128 << 20), (mmap_max, 0)):
      ctypes.CDLL(None).mallopt(option, value)


@contextlib.contextmanager
def HeldBackStderr() -> Iterator[None]:
  """Drops what Python and native code write to stderr, unless the block raises."""
  sys.stderr.flush()
  original = os.dup(2)
  with tempfile.TemporaryFile() as held:
    os.dup2(held.fileno(), 2)
    try:
      yield
    except Exception:
      held.seek(0)
      os.write(original, held.read())
      raise
    finally:
      os.dup2(original, 2)
      os.close(original)


def Run(command: Callable[[], None]) -> NoReturn:
  """Runs `command` and exits: 0, or as its `CikloError` says, or 1 with a traceback."""
  log.addHandler(_AboveProgressBar())
  log.setLevel(logging.INFO)
  log.propagate = False
  if isinstance(sys.stdout, io.TextIOWrapper):
    sys.stdout.reconfigure(errors='backslashreplace')
  if folder := os.environ.pop('BUILD_WORKING_DIRECTORY', None):
    os.chdir(folder)  # `bazel run` starts elsewhere, and paths are relative to the user's folder.
  status = 0
  try:
    command()
    sys.stdout.flush()
  except errors.CikloError as error:
    status = error.status
    log.error('%s%s', '' if isinstance(error, errors.Interrupted) else 'error: ', error)
  except KeyboardInterrupt:
    status = 130
  except BrokenPipeError:
    os._exit(141)
  except Exception:
    status = 1
    traceback.print_exc()
  executables.Close()
  reading = any(thread.name == 'input' for thread in threading.enumerate())
  if reading or (status and threading.active_count() > 1):
    # A thread that is stuck inside TensorFlow would hang or crash the interpreter's shutdown.
    with contextlib.suppress(OSError):
      sys.stdout.flush()
      sys.stderr.flush()
    os._exit(status)
  sys.exit(status)
