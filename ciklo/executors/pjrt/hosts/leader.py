"""The first host's machine, which has the others do to their devices what it does to its own."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from ciklo.core.base import errors
from ciklo.executors.base import bundle_writing
from ciklo.executors.base import bundles
from ciklo.executors.base import monitor as monitor_lib
from ciklo.executors.engine import protocol
from ciklo.executors.pjrt import compiling
from ciklo.executors.pjrt import grid as grid_lib
from ciklo.executors.pjrt import machine
from ciklo.executors.pjrt import shards
from ciklo.executors.pjrt.hosts import link as link_lib
from ciklo.executors.pjrt.hosts import party as party_lib
from ciklo.executors.pjrt.hosts import recipes


class Leader(machine.Machine):
  """`follower.Follow` carries out its orders."""

  def __init__(
    self, grid: grid_lib.Grid, party: party_lib.Party, monitor: monitor_lib.Monitor
  ) -> None:
    super().__init__(grid)
    self._party, self.shards = party, LeadingShards(grid, party)
    party.Watch(monitor)

  def ShareInput(self, start: protocol.InputStart) -> protocol.Share:
    """Has each host read its own rows from `start`, and returns when all can."""
    self._Order('input', start._asdict())
    for link in self._party.links:
      self._party.Await(link)
    return self.share

  def Compile(self, name: str, source: compiling.Source, entry: bytes | None) -> bytes | None:
    fields = {'name': name, 'layout': source[1:], 'key': self.KeyOf(source)}
    contents = [np.frombuffer(x, np.uint8) for x in (source.text.encode(), entry or b'')]
    self._party.BePatient(True)
    self._Order('compile', fields, contents)
    new = super().Compile(name, source, entry)
    for link in self._party.links:  # The devices would wait for a slower one only so long.
      self._party.Await(link)
    return new

  def Run(
    self,
    program: str,
    state: Sequence[str],
    written: int,
    feeds: Sequence[tuple[int, machine.Feed]],
  ) -> list[Any]:
    self._party.RaiseIfLost()
    self._party.BePatient(False)
    loops = [[count, x.steps, x.stacks is not None, x.own_rows] for count, x in feeds]
    fields = {'program': program, 'state': state, 'written': written, 'loops': loops}
    whole = [x for _, feed in feeds if not feed.own_rows for x in feed.stacks or ()]
    for link, process in zip(self._party.links, self._party.processes, strict=True):
      link.Send(link_lib.Message('run', fields, self.OwnRows(whole, process)))
    return super().Run(program, state, written, feeds)

  def _Order(self, kind: str, fields: dict[str, Any], arrays: Sequence[np.ndarray] = ()) -> None:
    self._party.Tell(link_lib.Message(kind, fields, arrays))
    self._party.RaiseIfLost()


class LeadingShards(shards.Shards):
  """The state of all hosts. One that answers for no shard of some variables is not asked."""

  def __init__(self, grid: grid_lib.Grid, party: party_lib.Party) -> None:
    super().__init__(grid)
    self._party, self._links = party, dict(zip(party.processes, party.links, strict=True))

  def Put(self, entries: Sequence[shards.Entry]) -> None:
    for host, link in self._links.items():
      described, arrays = [], []
      for name, layout, dtype, value in entries:
        recipe, parts = recipes.Pack(value, list(self.BoxesOf(host, layout, value.shape)))
        described.append([name, layout, dtype.name, recipe])
        arrays += parts
      link.Send(link_lib.Message('put', {'entries': described}, arrays))
    try:
      super().Put(entries)
    finally:  # An earlier checkpoint may be tried next, so no answer can be left waiting.
      answers = [self._Answer(link).fields for link in self._links.values()]
    for damage in filter(None, (x.get('damage') for x in answers)):
      raise bundles.DamagedError(damage)

  def WithNan(self, names: Sequence[str]) -> list[str]:
    asked = self._Ask('nan', names)
    found = super().WithNan(names)
    return found + [name for link in asked for name in self._Answer(link).fields['names']]

  def Store(self, stem: str, names: Sequence[str], now: bool = False) -> bundle_writing.Finish:
    sliced = [name for name in names if bundles.CanSlice(self.arrays[name].dtype)]
    asked, finish = self._Ask('store', sliced, stem=stem, now=now), super().Store(stem, names, now)

    def Finish() -> list[str]:
      parts = finish()
      for link in asked:
        answer = self._party.AwaitUrgent(link, f'{party_lib.STORED} {stem}').fields
        if 'error' in answer:
          raise tf.errors.UnknownError(None, None, f'{link.peer}: {answer["error"]}')
        parts += answer['parts']
      if absent := [x for x in parts if not tf.io.gfile.exists(f'{x}.index')]:
        raise errors.CikloError(
          f'another host has written {absent[0]}, and host 0 does not see it. All hosts need the '
          'same log directory.'
        )
      return parts

    return Finish

  def _Fetch(self, host: int, requests: Sequence[shards.Request]) -> Sequence[np.ndarray]:
    self._links[host].Send(link_lib.Message('fetch', {'requests': requests}))
    return self._Answer(self._links[host]).arrays

  def _Ask(self, kind: str, names: Sequence[str], **fields: Any) -> list[link_lib.Link]:
    asked = [link for host, link in self._links.items() if self.Owned(host, names)]
    for link in asked:
      link.Send(link_lib.Message(kind, {'names': names, **fields}))
    return asked

  def _Answer(self, link: link_lib.Link) -> link_lib.Message:
    answer = self._party.Await(link)
    assert answer, 'Only the leader ends a run well.'
    return answer
