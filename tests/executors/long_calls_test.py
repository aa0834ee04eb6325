"""Calls that span several summary intervals, and compiled steps that span several threads."""

import pytest

from ciklo import model_registry
from ciklo.core import base_model
from ciklo.core import layers
from ciklo.core import program
from ciklo.executors import driver
from ciklo.executors.jobs import curves
from tests.support import runs
from tests.support import toys


class Plain(base_model.BaseTask):
  """Has no counter, and does not watch its results."""

  def __init__(self, params):
    super().__init__(params)
    softmax = layers.SimpleFullSoftmax.Params().Set(input_dim=toys.DIM, num_classes=toys.CLASSES)
    self.CreateChild('softmax', softmax)

  def ComputePredictions(self, theta, batch):
    return self.softmax.FProp(theta.softmax, batch.x, 1 - batch.padding, batch.label)

  def ComputeLoss(self, theta, predictions, batch):
    return {'loss': (predictions.avg_xent, predictions.total_weight)}, {}


@model_registry.RegisterSingleTaskModel
class Model(toys.Toy):
  def Task(self):
    return Plain.Params().Set(name='plain', train=super().Task().train)


def Curves(folder, most_steps):
  """Trains in calls of at most `most_steps`. Returns the curves, the state and the longest call."""
  overrides = 'input.poisoned : [7]; train.tpu_steps_per_loop : 50'
  experiment = model_registry.GetExperiment(f'{__name__}.Model', overrides)
  with driver.Driver(experiment) as running:
    trainer, step, longest = running.trainer, 0, 0
    writer = curves.Curves(running, str(folder), step)
    while step < 95:
      loops = trainer.Advance(step, min(95, step + most_steps, driver.NextMultiple(step, 50)))
      writer.Add(loops)
      step, longest = loops[-1].step, max(longest, loops[-1].step - step)
    writer.Close()
    values = running.Values()
  events = runs.Events(folder)
  assert all(x.value < 1e6 for x in events.Scalars('global_step/sec'))
  names = ['loss', 'skipped_steps']
  return {k: {x.step: x.value for x in events.Scalars(k)} for k in names}, values, longest


def test_the_length_of_calls_changes_neither_curves_nor_weights(tmp_path):
  short, short_values, _ = Curves(tmp_path / 'short', 7)
  long, long_values, longest = Curves(tmp_path / 'long', 50)
  assert longest > 10 and list(long['loss']) == list(range(10, 100, 10))
  assert long['loss'] == pytest.approx(short['loss'], rel=1e-6)
  assert long['skipped_steps'] == short['skipped_steps'] and long['skipped_steps'][90] >= 14
  runs.AssertIdentical(long_values, short_values)


def test_large_outputs_make_calls_short():
  with toys.Driver('task.width : 65536') as running:  # Its mask takes 8 MiB a step.
    assert running.trainer.capacity == 3


@pytest.mark.parametrize('kind', [program.EvalProgram, program.DecodeProgram])
def test_each_call_of_a_pass_starts_the_stall_deadline_anew(monkeypatch, kind):
  with toys.Driver() as running:
    scorer, starts = running.Scorer(kind, 'Dev'), []
    run = scorer.call.Run

    def Run(stacks):
      starts.append(running.monitor.current[1])
      return run(stacks)

    monkeypatch.setattr('ciklo.executors.programs.base._CALL_SECONDS', 0)  # As if steps were slow.
    monkeypatch.setattr(scorer.call, 'Run', Run)
    scorer.Run(0)
  assert len(set(starts)) == len(starts) >= 3


def test_a_large_compiled_step_resumes_exactly():
  with toys.Driver('task.width : 20000', form='xla') as running:
    running.Train(3)
    halfway = running.Values()
    running.Train(5)
    straight = running.Values()
  with toys.Driver('task.width : 20000', form='xla') as resumed:
    resumed.Load(halfway)
    resumed.Train(5)
    runs.AssertIdentical(resumed.Values(), straight)
