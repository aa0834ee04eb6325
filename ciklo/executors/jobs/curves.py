"""The training curves in TensorBoard."""

import time

from ciklo.core.state import variables
from ciklo.core.training import bad_steps
from ciklo.executors import driver as driver_lib
from ciklo.executors import monitor
from ciklo.executors.programs import results
from ciklo.executors.programs import training
from ciklo.executors.storage import events


class Curves:
  """Writes a point for each `summary_interval_steps`, and the costly summaries once a loop."""

  def __init__(self, driver: driver_lib.Driver, folder: str, step: int) -> None:
    self._driver, self._writer = driver, events.EventWriter(folder)
    self._train = driver.experiment.task.train
    self._counters = [
      name
      for name, variable in driver.runtime.store.by_name.items()
      if variables.SpecOf(variable).kind is variables.Kind.SUMMED and not variable.shape.rank
    ]
    self._means, self._since = results.Means(), (step, time.monotonic())
    if step < self._train.max_steps:
      self._writer.RestartAt(step + 1)

  def Add(self, loop: training.Trained, is_current: bool) -> None:
    """Takes a loop's results. `is_current` says that no later loop has changed the state."""
    self._means += loop.means
    trainer, step = self._driver.trainer, loop.step
    costly = is_current and (step % trainer.steps_per_run == 0 or step == self._train.max_steps)
    if not costly and step % self._train.summary_interval_steps:
      return
    with self._driver.runtime.monitor.In(monitor.Phase.SUMMARIZE):
      rate = (step - self._since[0]) / (time.monotonic() - self._since[1])
      scalars = {'global_step/sec': rate, 'examples/sec': rate * trainer.examples_per_step}
      if is_current:
        state = self._driver.runtime.state.Read([bad_steps.NAME, *self._counters])
        scalars[bad_steps.NAME] = bad_steps.Decode(state.pop(bad_steps.NAME)).total
        scalars.update({name.removesuffix('/var'): float(count) for name, count in state.items()})
      self._since = step, time.monotonic()
      summaries = trainer.Summaries(loop.last_batch) if costly else []
      self._writer.Write(step, scalars | self._means.Values(), summaries)
    self._means = results.Means()

  def Close(self) -> None:
    """Closes the event file."""
    self._writer.Close()
