"""Lets one trainer at a time write to a log directory, with nothing but whole-file writes.

Each trainer writes a file of its own and then reads the others'. While it lives it rewrites the
file with a rising count, so others can tell that it lives without comparing clocks.
"""

import contextlib
import json
import os
import pathlib
import re
import socket
import threading
import time
from typing import Any
import uuid

import tensorflow as tf

from ciklo.core import errors
from ciklo.core import files

BEAT_SECONDS = 1.0
# A claim from another machine that has not changed for this long is a dead trainer's.
SILENCE_SECONDS = 15.0
_NAME = re.compile(r'trainer-[0-9a-f]{32}\.claim')


def Claims(folder: str) -> dict[str, dict[str, Any]]:
  """Returns the claims in a folder, by path."""
  claims = {}
  for name in filter(_NAME.fullmatch, files.List(folder)):
    with contextlib.suppress(tf.errors.OpError):  # It was replaced while it was read.
      if (text := files.ReadIfPresent(f'{folder}/{name}')) is not None:
        try:
          claims[f'{folder}/{name}'] = dict(json.loads(text))
        except (TypeError, ValueError):
          claims[f'{folder}/{name}'] = {}
  return claims


def IsKnownDead(claim: dict[str, Any]) -> bool:
  """Whether a claim is that of a process of this machine that has ended."""
  machine = _Machine()
  return (
    bool(machine) and claim.get('machine') == machine and _Started(claim['pid']) != claim['started']
  )


def _Machine() -> str:
  """Names the space in which process ids have their meaning, or is '' if that is unknown."""
  try:
    boot = pathlib.Path('/proc/sys/kernel/random/boot_id').read_text().strip()
    return f'{boot} {os.readlink("/proc/self/ns/pid")} {os.getuid()}'
  except OSError:
    return ''


def _Started(pid: int) -> str | None:
  """Returns when a process started, which tells it from a later one with its id."""
  try:
    state, *fields = pathlib.Path(f'/proc/{int(pid)}/stat').read_text().rpartition(')')[2].split()
  except OSError:
    return None
  return None if state in 'ZX' else fields[18]


class Claim:
  """A context within which this process is the directory's trainer."""

  def __init__(self, folder: str) -> None:
    self._folder = folder
    self._path = f'{folder}/trainer-{uuid.uuid4().hex}.claim'
    self._content: dict[str, Any] = {
      'host': socket.gethostname(),
      'machine': _Machine(),
      'pid': os.getpid(),
      'started': _Started(os.getpid()),
      'held': False,
      'beat': 0,
    }
    self._lock = threading.Lock()
    self._released = threading.Event()

  def __enter__(self) -> 'Claim':
    self._Write()
    threading.Thread(target=self._Beat, name='claim', daemon=True).start()
    try:
      self._WaitForOthers()
      self._content['held'] = True
      self._Write()
    except BaseException:
      self.Release()
      raise
    return self

  def __exit__(self, *unused: Any) -> None:
    self.Release()

  def Check(self) -> None:
    """Raises if the claim is gone, as when this process was paused and taken for dead."""
    if not tf.io.gfile.exists(self._path):
      raise errors.CikloError(
        f'{self._path} is gone: the directory was moved, or another trainer has taken it over.'
      )

  def Release(self) -> None:
    """Gives the directory up."""
    with self._lock, contextlib.suppress(tf.errors.OpError):
      self._released.set()
      files.Remove(self._path)

  def _WaitForOthers(self) -> None:
    first_seen: dict[str, tuple[Any, float]] = {}
    while others := {k: v for k, v in Claims(self._folder).items() if k != self._path}:
      for path, claim in others.items():
        beat, since = first_seen.setdefault(path, (claim.get('beat'), time.monotonic()))
        if IsKnownDead(claim) or (
          claim.get('beat') == beat and time.monotonic() - since > SILENCE_SECONDS
        ):
          files.Remove(path)
        # Of two that start together, the one with the lower name goes ahead.
        elif claim.get('beat') != beat and (claim.get('held') or path < self._path):
          raise errors.UserError(
            f'another trainer (process {claim.get("pid")} on {claim.get("host")}) is using '
            f'{self._folder.rpartition("/")[0]}. Stop it, or choose another --logdir.'
          )
      time.sleep(0.1)

  def _Beat(self) -> None:
    while not self._released.wait(BEAT_SECONDS):
      # If writing goes on failing, the next save says so.
      with contextlib.suppress(errors.CikloError, tf.errors.OpError):
        self.Check()
        self._Write()

  def _Write(self) -> None:
    with self._lock:
      if not self._released.is_set():
        self._content['beat'] += 1
        files.Publish(self._path, json.dumps(self._content))
