"""Keeps lowered and compiled programs in files that are named after all that they came from."""

import contextlib
import functools
import hashlib
import logging
import os
import pathlib
import platform
import re
import tempfile
import zlib

log = logging.getLogger('ciklo')

FOLDER = 'CIKLO_CACHE_DIR'  # The environment variable. If it is empty, nothing is kept.
MAX_BYTES = 2 << 30
_OWN = re.compile(r'[0-9a-f]{64}\.program(\.\w+)?')


def Key(*parts: object) -> str:
  """Returns the name for what follows from `parts`: bytes, or values with a complete `repr`."""
  digest = hashlib.sha256()
  for part in parts:
    digest.update(hashlib.sha256(part if isinstance(part, bytes) else repr(part).encode()).digest())
  return digest.hexdigest()


def Processor() -> tuple[str, list[str]]:
  """Returns a part of a key, as machines with different processors may share a home folder."""
  info = pathlib.Path('/proc/cpuinfo')
  text = info.read_text() if info.exists() else ''
  return platform.machine(), sorted(set(re.findall(r'(?m)^(?:flags|Features|model name).*', text)))


def IsOn() -> bool:
  """Whether the user lets programs be kept."""
  return _Folder() is not None


def Read(key: str) -> bytes | None:
  """Returns an entry, if it is there and whole."""
  if (folder := _Folder()) is None:
    return None
  path = folder / f'{key}.program'
  try:
    stored = path.read_bytes()
  except OSError:
    return None
  if stored[:64] != Key(key, stored[64:]).encode():
    log.warning('%s is damaged, and is made anew.', path)
    return None
  with contextlib.suppress(OSError):
    os.utime(path)
  return zlib.decompress(stored[64:])


def Write(key: str, content: bytes) -> None:
  """Adds an entry, and deletes those that were used longest ago beyond `MAX_BYTES`."""
  if (folder := _Folder()) is None:
    return
  packed = zlib.compress(content, 1)
  try:
    folder.mkdir(0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=folder, prefix=f'{key}.program.', delete=False) as file:
      file.write(Key(key, packed).encode() + packed)
    os.replace(file.name, folder / f'{key}.program')
  except OSError as error:
    return _Warn(str(folder), error.strerror)
  with contextlib.suppress(FileNotFoundError):  # Another job is at it too.
    entries = [(x.stat(), x) for x in folder.iterdir() if _OWN.fullmatch(x.name)]
    total = 0
    for stat, path in sorted(entries, key=lambda entry: -entry[0].st_mtime_ns):
      if (total := total + stat.st_size) > MAX_BYTES:
        path.unlink()


def _Folder() -> pathlib.Path | None:
  home = os.environ.get('XDG_CACHE_HOME') or '~/.cache'
  path = os.environ.get(FOLDER, f'{home}/ciklo')
  return pathlib.Path(os.path.expanduser(path)) if path else None


@functools.cache
def _Warn(folder: str, cause: str) -> None:
  log.warning(f'cannot keep programs in {folder} ({cause}), so each start compiles. Set {FOLDER}.')
