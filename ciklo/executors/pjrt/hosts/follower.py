"""What every host but the first does: it keeps its rows and shards, and runs the programs."""

from collections.abc import Callable, Iterator, Sequence
import contextlib
import dataclasses
import itertools
import threading
from typing import Any

import numpy as np
import tensorflow as tf

from ciklo.executors.base import bundles
from ciklo.executors.base import graph_ops
from ciklo.executors.base import monitor as monitor_lib
from ciklo.executors.engine import protocol
from ciklo.executors.pjrt import compiling
from ciklo.executors.pjrt import machine as machine_lib
from ciklo.executors.pjrt import shards
from ciklo.executors.pjrt.hosts import link as link_lib
from ciklo.executors.pjrt.hosts import party as party_lib
from ciklo.executors.pjrt.hosts import recipes
from ciklo.executors.tracing import batches

Phase = monitor_lib.Phase
_DONE = link_lib.Message('done', {})


def Follow(
  machine: machine_lib.Machine,
  party: party_lib.Party,
  monitor: monitor_lib.Monitor,
  open_rows: protocol.OpenRows,
) -> None:
  """Carries out the orders of a `leader.Leader` until its command ends."""
  party.Watch(monitor)
  monitor.has_work_to_save = True  # The leader cannot end its call without this host.
  with contextlib.closing(_Follower(machine, party, monitor, open_rows)) as follower:
    while True:
      with monitor.In(Phase.IDLE):
        order = party.Await(party.links[0])
      if order is None:
        return
      follower.orders[order.kind](order.arrays, **order.fields)


class _Follower:
  def __init__(
    self,
    machine: machine_lib.Machine,
    party: party_lib.Party,
    monitor: monitor_lib.Monitor,
    open_rows: protocol.OpenRows,
  ) -> None:
    self._machine, self._party, self._monitor, self._open_rows = machine, party, monitor, open_rows
    self._rows: protocol.Rows | None = None
    self.orders: dict[str, Callable[..., Any]] = {
      'input': self._Input,
      'put': self._Put,
      'fetch': self._Fetch,
      'nan': self._Nan,
      'store': self._Store,
      'compile': self._Compile,
      'run': self._Run,
    }

  def close(self) -> None:
    if self._rows:
      self._rows.Close()

  def _Input(self, _: Any, **fields: Any) -> None:
    start = protocol.InputStart(**fields)

    def Stage(stack: batches.Batches) -> batches.Batches:
      numbers = [x[:, 0] for x in stack.arrays.Flatten() if x.dtype != object]
      staged = batches.Staged(self._machine.Stage(numbers, start.chunk))
      return dataclasses.replace(stack, staged=staged)

    self.close()
    self._party.BePatient(True)
    self._rows = self._open_rows(start, self._machine.share, Stage)
    self._party.Tell(_DONE)

  def _Put(self, arrays: Sequence[np.ndarray], entries: Any) -> None:
    own = [
      shards.Entry(name, layout, np.dtype(dtype), value)
      for name, layout, dtype, value in recipes.Unpack(entries, iter(arrays))
    ]
    try:
      self._machine.shards.Put(own)
    except bundles.DamagedError as error:
      return self._party.Tell(link_lib.Message('done', {'damage': str(error)}))
    self._party.Tell(_DONE)

  def _Fetch(self, _: Any, requests: Any) -> None:
    parts = [self._machine.shards.Local(*request) for request in recipes.Unpack(requests)]
    self._party.Tell(link_lib.Message('parts', {}, parts))

  def _Nan(self, _: Any, names: Sequence[str]) -> None:
    self._party.Tell(link_lib.Message('done', {'names': self._machine.shards.WithNan(names)}))

  def _Store(self, _: Any, names: Sequence[str], stem: str, now: bool) -> None:
    def Answer(**fields: Any) -> None:
      self._party.Tell(link_lib.Message(f'{party_lib.STORED} {stem}', fields))

    @contextlib.contextmanager
    def Reporting() -> Iterator[None]:
      try:
        yield
      except Exception as error:  # The leader waits for an answer, and ends the run with it.
        Answer(
          error=graph_ops.Cause(error) if isinstance(error, tf.errors.OpError) else repr(error)
        )

    with Reporting(), self._monitor.In(Phase.SAVE):
      finish = self._machine.shards.Store(stem, names, now)
      write = Reporting()(lambda: Answer(parts=finish()))
      threading.Thread(target=write, name='saver', daemon=True).start()

  def _Compile(self, contents: Sequence[np.ndarray], name: str, layout: Any, key: str) -> None:
    source = compiling.Source(contents[0].tobytes().decode(), *recipes.Unpack(layout))
    alike = key == self._machine.KeyOf(source)  # Else the leader's code is for another processor.
    self._party.BePatient(True)
    with self._monitor.In(Phase.COMPILE):
      self._machine.Compile(name, source, contents[1].tobytes() if alike else None)
    self._party.Tell(_DONE)

  def _Run(self, arrays: Sequence[np.ndarray], loops: Any, **call: Any) -> None:
    self._party.BePatient(False)
    dealt, feeds = iter(arrays), []
    for count, steps, is_fed, own_rows in loops:
      if own_rows:
        with self._monitor.In(Phase.INPUT):
          stack = self._rows and self._rows.Take(steps)
        assert stack and stack.staged and len(stack) == steps, 'All hosts cut their stacks alike.'
        feed = machine_lib.Feed(steps, stack.staged.arrays, stack.staged.first, own_rows=True)
      else:
        stacks = list(itertools.islice(dealt, count)) if is_fed else None
        feed = machine_lib.Feed(steps, stacks, own_rows=True)
      feeds.append((count, feed))
    with self._monitor.In(Phase.TRAIN):
      self._machine.Run(feeds=feeds, **call)
