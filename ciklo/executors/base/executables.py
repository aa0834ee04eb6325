"""Keeps what TensorFlow's XLA compiles for a CPU in the `cache`. It does not import TensorFlow.

TensorFlow reads and writes a folder that a flag names once for the process. It checks that a file
is for the very program, but not that it is whole or for this machine, and it never deletes one. So
it gets a private folder, which holds an entry only while that is being compiled.
"""

from collections.abc import Callable, Iterator
import contextlib
import os
import pathlib
import re
import shutil
import tempfile
import threading

from ciklo.executors.base import cache

_VARIABLE, _FLAG, _PREFIX = 'TF_XLA_FLAGS', '--tf_xla_persistent_cache', 'ciklo-programs-'
_OWN_FLAGS = re.compile(f' ?{_FLAG}_directory="[^"]*/{_PREFIX}[^"]*" {_FLAG}_device_types=\\w+')
_FILE = re.compile(rb'xla_compile_cache\w+\.pb')
_folder: pathlib.Path | None = None
_lock = threading.Lock()


def UsersFlags() -> str:
  """Returns TF_XLA_FLAGS without what `Open` has added, in this process or its parent."""
  return _OWN_FLAGS.sub('', os.environ.get(_VARIABLE, ''))


def Open() -> None:
  """Gives TensorFlow the folder. That has an effect only ahead of its first op or session."""
  global _folder
  if _folder:
    return
  os.environ[_VARIABLE] = flags = UsersFlags()
  if cache.IsOn() and _FLAG not in flags and not re.search(r'["\\]', tempfile.gettempdir()):
    _folder = pathlib.Path(tempfile.mkdtemp(prefix=_PREFIX))
    own = f'{_FLAG}_directory="{_folder}" {_FLAG}_device_types=CPU'
    os.environ[_VARIABLE] = f'{flags} {own}'


def Close() -> None:
  """Removes the folder, as the process ends."""
  if _folder:
    shutil.rmtree(_folder, ignore_errors=True)


@contextlib.contextmanager
def Kept(program: Callable[[], list[object]]) -> Iterator[None]:
  """Returns a scope for compiling. `program` gives the parts of its key, with the versions."""
  if not _folder:
    yield
    return
  # XLA cuts large ops into a part for each thread.
  cores = len(os.sched_getaffinity(0)) if hasattr(os, 'sched_getaffinity') else os.cpu_count()
  settings = [os.environ.get(x) for x in ('XLA_FLAGS', 'TF_NUM_INTRAOP_THREADS')]
  key = cache.Key('session', *program(), UsersFlags(), settings, cores, cache.Processor())
  with _lock:
    before, given = set(_folder.glob('*.pb')), None
    name, _, content = (cache.Read(key) or b'').partition(b'\n')
    if _FILE.fullmatch(name):
      (given := _folder / name.decode()).write_bytes(content)
    yield
    made = set(_folder.glob('*.pb')) - before
    if new := max(made - {given}, key=lambda path: path.stat().st_size, default=None):
      cache.Write(key, new.name.encode() + b'\n' + new.read_bytes())
    for path in made:
      path.unlink()
