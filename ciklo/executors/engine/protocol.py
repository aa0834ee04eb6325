"""An engine holds a job's state, and runs loops of traced steps over it.

Programs, job roles, storage and `Driver` use this and nothing behind it. The tests in
`tests/executors/engine` hold every engine to it.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
import contextlib
from typing import Any, NamedTuple, Protocol

import numpy as np
import tensorflow as tf

from ciklo.core.base import target as target_lib
from ciklo.core.state import step_context
from ciklo.core.state import variables
from ciklo.executors.base import bundle_writing
from ciklo.executors.base import monitor as monitor_lib
from ciklo.executors.tracing import batches
from ciklo.executors.tracing import loop
from ciklo.executors.tracing import steps

# By the variables' names. That of a per-replica variable has all replicas' rows, joined.
Values = dict[str, np.ndarray]


class Segment(NamedTuple):
  """One loop of a call."""

  step: steps.Step
  capacity: int  # The most steps that it will be asked to run at once.
  fresh: bool = False  # Whether it is a whole pass, whose per-replica state starts at zero.
  parts: loop.Parts | None = None


class Result(NamedTuple):
  """What one loop gave."""

  totals: loop.Totals
  outputs: list[list[np.ndarray]]  # By replica, then by output: [steps, ...].


class Share(NamedTuple):
  """One host's rows of each global batch: the part `number` of `hosts` equal ones."""

  number: int
  hosts: int


class InputStart(NamedTuple):
  """Where the training input goes on, and how a host knows that it has the same one."""

  position: int
  step: int
  chunk: int  # Stacks end at the multiples of this many steps.
  fingerprints: dict[str, int]


class Rows(Protocol):
  """One host's share of the training input, as an `inputs.prefetch.Prefetcher` gives it."""

  def Take(self, steps: int) -> batches.Batches | None: ...

  def Close(self) -> None: ...


Stage = Callable[[batches.Batches], batches.Batches]
OpenRows = Callable[[InputStart, Share, Stage], Rows]


class Call(Protocol):
  """One trip to the devices: one or more loops, each starting when the one before has ended."""

  name: str
  segments: Sequence[Segment]

  def Compile(self) -> None:
    """Fails now if the call cannot run, and changes no value. `Run` does this if need be."""

  def Stage(self, stack: batches.Batches, segment: int = 0) -> batches.Batches:
    """Returns a stack that may have been copied to the devices. Any thread may, while calls run."""

  def Run(self, stacks: Sequence[batches.Batches | None]) -> list[Result]:
    """Runs each loop over its stack of batches; None runs it for no steps."""

  def Describe(self) -> list[str]:
    """Says for each loop how it runs, and why."""


class Snapshots(Protocol):
  """The part of an engine that a saver needs."""

  def Store(self, stem: str) -> bundle_writing.Finish:
    """Begins to write the present values, into files whose names start with `stem` and a dot.

    Calls may go on until, and while, any thread ends the write.
    """


class Engine(Snapshots, Protocol):
  """One job's variables on its devices. It allocates nothing until values or calls are needed.

  Attributes:
    name: one of `choice.ENGINES`.
    store: the specs of the variables, to which building adds.
    target: what layers are told of the devices.
    monitor: the job's clock.
    num_replicas: how many batches a step takes.
    joined: how many of the input's batches make up each of those.
    hosts: how many machines hold the state between them.
    stages_batches: whether a call's batches go to the devices at once, so that a segment's
      `capacity` counts.
    runs_any_shape: whether one loop takes batches of any shape, without compiling for each.
  """

  name: str
  store: variables.Store
  target: target_lib.Target
  monitor: monitor_lib.Monitor
  num_replicas: int
  joined: int
  hosts: int
  stages_batches: bool
  runs_any_shape: bool

  def Describe(self) -> str:
    """Names the devices, and how they are fed."""

  def Chip(self) -> str:
    """Returns the devices' model: 'CPU' for the hosts' own, and '' if it cannot be told."""

  def Mode(self, do_eval: bool) -> contextlib.AbstractContextManager[Any]:
    """Returns a scope that tells layers and inputs about this job."""

  def Building(self, do_eval: bool = False) -> contextlib.AbstractContextManager[None]:
    """Returns the scope, within `Mode`, in which to build this job's tasks and trace its steps."""

  def Replicas(self, index: tf.Tensor) -> step_context.Replicas:
    """Returns how a traced step sums over the replicas."""

  def AllowVaryingShapes(self, subject: str) -> None:
    """Raises UserError about `subject` unless batches may differ in shape."""

  def Plan(self, name: str, segments: Sequence[Segment]) -> Call:
    """Returns a call, not yet compiled. Planning all calls first may make compiling faster."""

  def ShareInput(self, start: InputStart) -> Share | None:
    """Has any other hosts read their own rows of the training input, and returns this one's."""

  def HostFunction(
    self, fn: Callable[[tf.Tensor], tf.Tensor], spec: tf.TensorSpec
  ) -> Callable[[Any], Any]:
    """Returns a small function of the task's layers, such as a schedule, for single values."""

  def StartFrom(self, first_values: Callable[[], Values]) -> None:
    """Has some values replace the initial ones, unless the step count is written before."""

  def Store(self, stem: str, without: Collection[str] = ()) -> bundle_writing.Finish:
    """Is that of `Snapshots`, and can leave some variables out."""

  def Initialize(self) -> None:
    """Gives each variable that has no value its first. The other methods do so if need be."""

  def Read(self, names: Sequence[str] | None = None) -> Values:
    """Returns the values of the named variables, or of all."""

  def View(self, names: Sequence[str]) -> dict[str, Any]:
    """Is `Read`, but a value may be a `lazy.Array`, which holds until the next call."""

  def WithNan(self, names: Sequence[str]) -> list[str]:
    """Returns those of some variables that hold a NaN."""

  def Write(self, values: Mapping[str, Any]) -> None:
    """Sets variables, on all replicas. Of a `lazy.Array`, each host reads what it needs."""

  def Clear(self, per_replica: Sequence[tf.Variable]) -> None:
    """Puts some per-replica variables back to zero, ahead of the next call."""

  def StoreNow(self, stem: str, names: Sequence[str]) -> list[str]:
    """Is `Store` for some variables, from start to end. It holds no copy of them all."""

  def Session(self) -> Any:
    """Returns what a task's `ProcessFPropResults` gets as `sess`."""

  def Profiling(self, folder: str) -> contextlib.AbstractContextManager[None]:
    """Returns a scope whose calls are traced, for TensorBoard, into `folder`/plugins/profile."""

  def Explained(self) -> contextlib.AbstractContextManager[None]:
    """Returns a scope within which an error of the devices, such as a lost worker, says so."""

  def Close(self) -> None:
    """Cancels what is running and frees the devices."""
