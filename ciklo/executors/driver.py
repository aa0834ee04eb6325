"""Drives an experiment's programs from Python. The trainer's jobs are built on this."""

from __future__ import annotations

from collections.abc import Callable, Mapping
import contextlib
from typing import Any

import numpy as np

from ciklo.core.base import errors
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.state import variables
from ciklo.core.task import experiment as experiment_lib
from ciklo.core.task import program
from ciklo.executors import engines
from ciklo.executors.base import monitor as monitor_lib
from ciklo.executors.engine import options as options_lib
from ciklo.executors.inputs import streams
from ciklo.executors.programs import base
from ciklo.executors.programs import multitask
from ciklo.executors.programs import results
from ciklo.executors.programs import scoring
from ciklo.executors.programs import training
from ciklo.executors.storage import checkpoints
from ciklo.executors.storage import frozen
from ciklo.executors.storage import provenance


class Driver:
  """An experiment's variables on a device, and its programs. It writes no files unless asked.

    with Driver(model_registry.GetExperiment('image.digits.Mlp')) as driver:
      print(driver.Train(500)['loss'], driver.Evaluate('Test')['accuracy'])

  Programs are built on first use. `engine='pjrt'` runs them under XLA's runtime, and `num_replicas`
  on that many of this machine's devices. `mesh='fsdp=4,model=2'` takes the place of `train.mesh`.
  `reads_data` lets a program with buckets look at its data as it is built, which saves it a trace.

  Attributes:
    experiment: the params.
    engine: holds the variables and runs the loops.
    monitor: the clock of the job.
  """

  def __init__(
    self,
    experiment: experiment_lib.Experiment,
    device: engines.Device | None = None,
    options: options_lib.Options | None = None,
    monitor: monitor_lib.Monitor | None = None,
    logdir: str = '',
    *,
    engine: str | None = None,
    num_replicas: int | None = None,
    mesh: str | None = None,
    reads_data: bool = False,
  ) -> None:
    # A model that is gone is missed only if its weights are needed, and not after `Restore`.
    experiment.FollowPretrained(required=False).Validate()
    if device and (engine or num_replicas or mesh):
      raise errors.UserError('a device settles the engine and the replicas; give it or them.')
    device = device or engines.Local(engine, num_replicas, experiment.Mesh(mesh))
    self.experiment, self._reads_data = experiment, reads_data
    self.monitor, seed = monitor or monitor_lib.Monitor(), experiment.task.random_seed or 0
    self.engine = engines.Open(device, options or options_lib.Options(), self.monitor, seed, logdir)
    self._trainer: multitask.Trainer | None = None
    with self.engine.Building():
      variables.GlobalStep()
    self._scorers: dict[tuple[type, str], scoring.ScoringProgram] = {}

  def __enter__(self) -> Driver:
    return self

  def __exit__(self, *unused: Any) -> None:
    self.Close()

  @property
  def step(self) -> int:
    """The number of finished training steps."""
    return int(self.engine.Read([variables.GLOBAL_STEP])[variables.GLOBAL_STEP])

  @property
  def trainer(self) -> multitask.Trainer:
    """The schedule's train program."""
    return self._DeclareVariables()

  @property
  def runtime(self) -> Any:
    """`engine`, with whatever it has beyond the protocol."""
    return self.engine

  def Scorer(self, kind: type, dataset: str) -> scoring.ScoringProgram:
    """Returns the `program.EvalProgram` or `program.DecodeProgram` of a data set."""
    dataset = self.experiment.DatasetName(dataset)
    if (kind, dataset) not in self._scorers:
      scheduled = (
        p
        for p in self.experiment.ScoringPrograms()
        if issubclass(p.cls, kind) and p.dataset_name.lower() == dataset.lower()
      )
      p = next(scheduled, None) or kind.Params().Set(dataset_name=dataset)  # type: ignore[attr-defined]
      decodes = issubclass(kind, program.DecodeProgram)
      if decodes:
        self.experiment.CheckDecodes(dataset)
      cls = scoring.DecodeProgram if decodes else scoring.EvalProgram
      self._scorers[kind, dataset] = cls(self.engine, self.experiment, p, self._reads_data)
    return self._scorers[kind, dataset]

  def ScheduledScorers(self) -> list[scoring.ScoringProgram]:
    """Returns the schedule's eval and decode programs, but for the decode half of a fused one."""
    return [self.Scorer(p.cls, p.dataset_name) for p in self.experiment.schedule.eval_programs]

  def CheckData(self, dataset: str) -> None:
    """Raises UserError unless the files of a data set to score on can be opened."""
    with self.engine.Mode(do_eval=True):
      streams.MakeSource(dataset, self.experiment.Input(dataset)).Size()

  def Programs(self) -> list[base.Program | multitask.Trainer]:
    """Returns the train program and the scheduled ones."""
    return [self.trainer, *self.ScheduledScorers()]

  def Train(
    self,
    steps: int,
    on_loop_start: Callable[[int], None] | None = None,
    on_loop_end: Callable[[int, dict[str, float]], None] | None = None,
  ) -> dict[str, float]:
    """Trains for `steps` more steps, and returns the mean of each metric over them.

    A loop ends at each multiple of the program's `steps_per_loop`, and at the last step.

    Args:
      steps: how many steps. `max_steps` does not apply.
      on_loop_start: called with the global step before each loop.
      on_loop_end: called after each loop with the global step and the metrics of that loop alone.
    """
    trainer, step, overall = self.trainer, self.step, results.Means()
    end = step + steps
    while step < end:
      if on_loop_start:
        on_loop_start(step)
      limit, means = min(end, NextMultiple(step, trainer.steps_per_run)), results.Means()
      while step < limit:
        with self.Explained():
          for loop in trainer.Advance(step, limit):
            step, means = loop.step, means + loop.means
      overall += means
      if on_loop_end:
        on_loop_end(step, means.Values())
    return overall.Values()

  def Evaluate(self, dataset: str) -> dict[str, float]:
    """Returns the metrics of `ComputeLoss` over a data set."""
    with self.Explained():
      return self._Ready(program.EvalProgram, dataset).Run(self.step).values

  def Decode(self, dataset: str, sink: scoring.Sink = scoring.Discard) -> dict[str, float]:
    """Returns the decoder's metrics over a data set. `sink` is called with each decoded record."""
    with self.Explained():
      return self._Ready(program.DecodeProgram, dataset).Run(self.step, sink).values

  def Predict(self, examples: Mapping[str, Any], task_name: str = '') -> Any:
    """Returns the outputs of `Decode` for arrays [examples, ...]. Fields left out are zeros."""
    train = self.experiment.OfTask(task_name).schedule.train_program.dataset_name
    [dataset] = self.experiment.DatasetsOf(train, task_name)
    decoder = self._Ready(program.DecodeProgram, dataset)
    assert isinstance(decoder, scoring.DecodeProgram)
    with self.Explained():
      return decoder.Predict(NestedMap(examples), self.step)

  def Values(self) -> dict[str, np.ndarray]:
    """Returns everything that a checkpoint holds, by name."""
    self._DeclareVariables()
    return self.engine.Read()

  def Load(self, values: Mapping[str, Any]) -> None:
    """Sets variables by name, and moves the training input to the position among them."""
    self.trainer.Rewind()
    self.engine.Write(values)

  def Save(self, folder: str) -> str:
    """Writes a checkpoint into `folder`, beside any frozen weights, and returns its prefix."""
    keeper = frozen.Keeper(self.engine, self.trainer.frozen, folder)
    prefix = checkpoints.Folder(folder).Save(self.step, keeper.Store)
    keeper.Tidy([folder])
    return prefix

  def Restore(self, path: str) -> None:
    """Continues from a checkpoint: a prefix, a folder of them or a log directory."""
    prefix = checkpoints.Locate(path)
    self.trainer.Rewind()
    self.Load(checkpoints.Fit(checkpoints.Open(prefix), self.engine.store.by_name, prefix))

  def Close(self) -> None:
    """Stops the input and frees the device."""
    if self._trainer:
      self._trainer.Rewind()
    self.engine.Close()

  def Explained(self) -> contextlib.AbstractContextManager[None]:
    """Returns a scope within which an error of the devices, such as a lost worker, says so."""
    return self.engine.Explained()

  def _DeclareVariables(self) -> multitask.Trainer:
    """Builds the train program, once. It has all the variables, and knows their first values."""
    if self._trainer is None:
      p = self.experiment.schedule.train_program
      fused = issubclass(p.cls, program.FusedTrainDecodeProgram)
      cls: Any = training.FusedProgram if fused else training.TrainProgram
      cls = multitask.MultiTaskProgram if self.experiment.task_names else cls
      self._trainer = cls(self.engine, self.experiment, p, self._reads_data)
    return self._trainer

  def _Ready(self, kind: type, dataset: str) -> scoring.ScoringProgram:
    members, scorer = self.trainer.members, self.Scorer(kind, dataset)
    [trainer] = (x for x in members if x.owner == scorer.owner)
    if provenance.Tokenizers(scorer.source.generator) and any(
      (stored := trainer.Fingerprints()).values()
    ):
      scorer.source.Size()
      provenance.CheckVocabularies(scorer.source.generator, stored, 'the model')
    return scorer


def NextMultiple(step: int, interval: int) -> int:
  """Returns the first multiple of `interval` after `step`."""
  return step - step % interval + interval
