"""The training curves: in TensorBoard, in `metrics.jsonl` and for a tracker."""

from collections.abc import Callable, Mapping, Sequence
import time

from ciklo.core.state import variables
from ciklo.core.training import bad_steps
from ciklo.executors import driver as driver_lib
from ciklo.executors.base import monitor as monitor_lib
from ciklo.executors.jobs import mixture
from ciklo.executors.jobs import throughput
from ciklo.executors.programs import results
from ciklo.executors.programs import training
from ciklo.executors.storage import events
from ciklo.executors.storage import metrics


class Curves:
  """Writes a point for each `summary_interval_steps`, and the costly summaries once a loop."""

  def __init__(
    self,
    driver: driver_lib.Driver,
    folder: str,
    step: int,
    meter: throughput.Meter | None = None,
    track: Callable[[str, int, Mapping[str, float]], None] | None = None,
  ) -> None:
    self._driver, self._writer = driver, events.EventWriter(folder, with_lines=True)
    self._meter, self._track, self._tokens = meter, track, throughput.Tokens()
    self._train = driver.experiment.task.train
    self._counters = [
      name
      for name, variable in driver.engine.store.by_name.items()
      if variables.SpecOf(variable).kind is variables.Kind.SUMMED and not variable.shape.rank
    ]
    self._means, self._since = results.Means(), (step, time.monotonic())
    if step < self._train.max_steps:
      self._writer.RestartAt(step + 1)

  def Add(self, loops: Sequence[training.Trained]) -> None:
    """Takes the results of one device call."""
    due, last = [], loops[-1].step
    trainer, monitor = self._driver.trainer, self._driver.monitor
    costly = last % trainer.steps_per_run == 0 or last == self._train.max_steps
    for i, loop in enumerate(loops):
      self._means += loop.means
      if not loop.step % self._train.summary_interval_steps or (costly and loop.step == last):
        due.append((loop, self._means, sum(later.skipped for later in loops[i + 1 :])))
        self._means = results.Means()
    self._tokens.Add(loops)
    if not due:
      return
    with monitor.In(monitor_lib.Phase.SUMMARIZE):
      rate = (last - self._since[0]) / (time.monotonic() - self._since[1])
      self._since = last, time.monotonic()
      examples = trainer.MeanOverSteps(lambda x: x.batch_size) * self._driver.engine.num_replicas
      rates = {'global_step/sec': rate, 'examples/sec': rate * examples}
      rates |= self._meter.Rates(rate, self._tokens.TakeMean()) if self._meter else {}
      records = [variables.Owned(bad_steps.NAME, x.owner) for x in trainer.members]
      state = self._driver.engine.Read([*records, *self._counters])
      skipped = sum(bad_steps.Decode(state.pop(name)).total for name in records)
      counts = {name.removesuffix('/var'): float(count) for name, count in state.items()}
      for loop, means, skipped_since in due:
        scalars = rates | {bad_steps.NAME: skipped - skipped_since}
        current = loop.step == last  # Otherwise a later loop has changed the state.
        summaries = trainer.Summaries(loop.last_batch) if costly and current else []
        scalars |= (counts if current else {}) | means.Values()
        scalars |= mixture.Scalars(trainer, loop.step, last - loop.step)
        self._writer.Write(loop.step, scalars, summaries)
        if self._track:
          self._track('train', loop.step, metrics.Scalars(scalars, summaries))

  def Flush(self) -> None:
    """Returns when the points so far are stored."""
    self._writer.Flush()

  def Close(self) -> None:
    """Closes the event file."""
    self._writer.Close()
