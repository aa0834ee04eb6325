"""A connection between two hosts, which carries JSON with arrays and notices a silent peer."""

from collections.abc import Sequence
import contextlib
import json
import math
import queue
import socket
import struct
import threading
import time
from typing import Any, NamedTuple

import numpy as np

_MARK = b'Ciklo1'
_PREFIX = struct.Struct('!6sI')
_MAX_HEADER_BYTES = 64 << 20
_BEAT_SECONDS = 0.25
_BEAT = 'beat'


class Message(NamedTuple):
  """What one host tells another."""

  kind: str
  fields: dict[str, Any]
  arrays: Sequence[np.ndarray] = ()


class Link:
  """Each side sends a beat several times a second, and reads on a thread of its own.

  Attributes:
    peer: names the other host in messages.
    inbox: the messages that have come, but for the urgent ones.
    urgent: the newest message of each kind that does not wait its turn, as its first word says.
    patient: whether the peer may be silent so long as its machine answers. Loading and compiling
      hold Python's lock for long, and so keep it from beating.
    lost: how the connection ended, or ''.
  """

  def __init__(self, connection: socket.socket, seconds: float, urgent: Sequence[str]) -> None:
    self._connection, self._seconds, self._urgent_kinds = connection, seconds, urgent
    connection.settimeout(seconds)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if hasattr(socket, 'TCP_USER_TIMEOUT'):
      connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, int(seconds * 1000))
    self.peer, self.lost, self.patient = 'a host', '', False
    self.inbox = queue.SimpleQueue[Message]()
    self.urgent: dict[str, Message] = {}
    self._sending = threading.Lock()
    for work in (self._Listen, self._Beat):
      threading.Thread(target=work, name='link', daemon=True).start()

  def Send(self, message: Message) -> None:
    """Sends a message, unless the link is `lost` or becomes so."""
    shapes = [[x.dtype.name, x.shape] for x in message.arrays]
    header = json.dumps([message.kind, message.fields, shapes]).encode()
    with self._sending:
      try:
        self._Write(memoryview(_PREFIX.pack(_MARK, len(header)) + header))
        for x in message.arrays:
          self._Write(np.ascontiguousarray(x).reshape(-1).view(np.uint8).data)
      except OSError as error:
        time.sleep(_BEAT_SECONDS)  # The peer's last words may be on their way to `urgent`.
        self._Lose(error)

  def Close(self) -> None:
    """Ends the connection and its threads."""
    self.lost = self.lost or 'it was dismissed'
    with contextlib.suppress(OSError):
      self._connection.shutdown(socket.SHUT_RDWR)
    self._connection.close()

  def _Beat(self) -> None:
    while not self.lost:
      time.sleep(_BEAT_SECONDS)
      self.Send(Message(_BEAT, {}))

  def _Listen(self) -> None:
    try:
      while True:
        mark, size = _PREFIX.unpack(self._Read(_PREFIX.size).data)
        if mark != _MARK or size > _MAX_HEADER_BYTES:
          raise ValueError(mark)
        kind, fields, shapes = json.loads(self._Read(size).tobytes())
        message = Message(kind, dict(fields), [self._Array(*x) for x in shapes])
        if kind.partition(' ')[0] in self._urgent_kinds:
          self.urgent[kind] = message
        elif kind != _BEAT:
          self.inbox.put(message)
    except (MemoryError, OSError, RecursionError, TypeError, ValueError) as error:
      self._Lose(error)

  def _Array(self, dtype: str, shape: list[int]) -> np.ndarray:
    return self._Read(np.dtype(dtype).itemsize * math.prod(shape)).view(dtype).reshape(shape)

  def _Read(self, size: int) -> np.ndarray:
    buffer = np.empty(size, np.uint8)
    self._Transfer(self._connection.recv_into, buffer.data)
    return buffer

  def _Write(self, data: memoryview) -> None:
    self._Transfer(self._connection.send, data)

  def _Transfer(self, move: Any, rest: memoryview) -> None:
    while len(rest):
      if self.lost:
        raise ConnectionError
      patient = self.patient
      try:
        count = move(rest)
      except TimeoutError as error:
        if error.errno is None and (patient or self.patient):  # The kernel's own has a number.
          continue
        raise
      if not count:
        raise ConnectionError
      rest = rest[count:]

  def _Lose(self, error: Exception) -> None:
    if isinstance(error, TimeoutError):
      cause = f'it has been silent for {self._seconds:g} s (--worker_timeout_seconds)'
    else:
      cause = 'its process has ended' if isinstance(error, OSError) else 'it is not Ciklo'
    self.lost = self.lost or cause
