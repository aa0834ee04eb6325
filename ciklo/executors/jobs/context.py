"""What the jobs of one process are given."""

import collections
from collections.abc import Callable, Iterable, Mapping, Sequence
import dataclasses

from ciklo.core.task import experiment as experiment_lib
from ciklo.executors import driver
from ciklo.executors import engines
from ciklo.executors.base import monitor as monitor_lib
from ciklo.executors.engine import options as options_lib
from ciklo.executors.jobs import profiling
from ciklo.executors.jobs import roles as roles_lib
from ciklo.executors.programs import base
from ciklo.executors.storage import caches
from ciklo.executors.storage import logdir as logdir_lib


@dataclasses.dataclass(frozen=True)
class Context:
  """The experiment and the place to run it.

  Attributes:
    experiment: the params, with all overrides.
    logdir: the run's directory.
    roles: all roles of this process.
    options: the loop's form and feed.
    open_device: gives a role its device. Opening one may wait for other machines.
    trainer_timeout: the seconds that a side job waits for a trainer that has gone silent.
    profile: the training steps to trace, if any.
    peak_tflops: that of one device, if the user has given it.
    track: takes the folder, the step and the scalars of each line of a `metrics.jsonl`.
  """

  experiment: experiment_lib.Experiment
  logdir: logdir_lib.LogDir
  roles: Sequence[roles_lib.Role]
  options: options_lib.Options
  open_device: Callable[[roles_lib.Role, monitor_lib.Monitor], engines.Device]
  trainer_timeout: float
  profile: profiling.Steps | None = None
  peak_tflops: float | None = None
  track: Callable[[str, int, Mapping[str, float]], None] = lambda job, step, scalars: None

  @property
  def trains(self) -> bool:
    """Whether the trainer is in this process."""
    return any(role.trains for role in self.roles)

  def Begin(self, programs: Iterable[base.Program]) -> None:
    """Marks the start as accepted, and deletes the corpora that these programs have replaced."""
    self.logdir.opening.Begin()
    in_use = collections.defaultdict[str, set[str]](set)
    for one in programs:
      name = one.name if one.name.startswith('train') else f'eval_{one.dataset.lower()}'
      in_use[name] |= {corpus.folder for corpus in one.source.generator.Corpora()}
    caches.Tidy(self.logdir.path, in_use)

  def Driver(self, role: roles_lib.Role, monitor: monitor_lib.Monitor) -> driver.Driver:
    """Returns a driver on the role's device."""
    device = self.open_device(role, monitor)
    logdir = self.logdir.path
    return driver.Driver(self.experiment, device, self.options, monitor, logdir, reads_data=True)
