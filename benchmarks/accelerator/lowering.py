"""The first half, which needs TensorFlow: has the engine pjrt lower programs for a GPU."""

import dataclasses
import pathlib
from typing import Any

import numpy as np
import tensorflow as tf

from benchmarks.accelerator import bundle
from benchmarks.accelerator import model
from ciklo.core.state import first_values
from ciklo.core.state import variables
from ciklo.core.task import base_model_params
from ciklo.core.task import experiment as experiment_lib
from ciklo.core.task import program
from ciklo.core.training import optimizer
from ciklo.core.training import schedule
from ciklo.executors import driver as driver_lib
from ciklo.executors import engines
from ciklo.executors.pjrt import compiling
from ciklo.tasks.lm import gpt2
from ciklo.tasks.lm import synthetic

_FUSED = 'task.body.layer_tpl.tr_atten_tpl.atten_tpl.use_fused_kernel : True'
_ACROSS = 'task.body.separate_documents : False'  # As in GPT-2's own training, and in the peers.
FORMS = {'fused': f'{_FUSED}; {_ACROSS}', 'plain': _ACROSS, 'documents': _FUSED}
_RECORDED_STEPS = 6


class Gpt2(base_model_params.SingleTaskModelParams):
  """GPT-2 in bfloat16, on made-up text."""

  def __init__(self, sizes: model.Sizes) -> None:
    self._sizes = sizes

  def Train(self) -> Any:
    own = self._sizes
    p = synthetic.CountingInput.Params().Set(batch_size=own.batch, sequence_length=own.length)
    p.tokenizer.vocab_size = own.vocabulary
    return p

  def Task(self) -> Any:
    own, p = self._sizes, gpt2.Gpt2.Params().Set(fprop_dtype=tf.bfloat16)
    p.body.Set(num_layers=own.layers, model_dim=own.width, hidden_dim=4 * own.width)
    p.body.num_heads = own.heads
    adam = optimizer.AdamW.Params().Set(epsilon=model.EPSILON, weight_decay=model.WEIGHT_DECAY)
    p.train.Set(
      optimizer=adam.Set(beta1=model.BETAS[0], beta2=model.BETAS[1]),
      learning_rate=model.LEARNING_RATE,
      lr_schedule=schedule.Constant.Params(),
      clip_gradient_norm_to_value=model.CLIP,
    )
    return p

  def ProgramSchedule(self) -> Any:
    return program.SimpleProgramScheduleForTask('Train', self._sizes.steps, [], 0, 0)


def AsIfOnGpu(experiment: experiment_lib.Experiment) -> driver_lib.Driver:
  """Returns a driver whose layers take their forms for a GPU, and whose programs run on the CPU."""
  return driver_lib.Driver(experiment, dataclasses.replace(engines.Local('pjrt', 1), kind='GPU'))


def Lower(sizes: model.Sizes, overrides: str, path: pathlib.Path) -> None:
  """Writes GPT-2's train loop, with batches, and with a rule for each variable's first value."""
  experiment = experiment_lib.Experiment('Gpt2', Gpt2(sizes)).Override(overrides)
  with AsIfOnGpu(experiment) as driver:
    sources: list[compiling.Source] = []
    driver.engine.machine.Load = lambda _, source: sources.append(
      source
    )  # It is not compiled here.
    trainer, state = driver.trainer, driver.trainer.call.Program().state
    rows = trainer.source.generator.ReadExamples(np.arange(sizes.steps * sizes.batch))
    stacks = {
      name: np.reshape(rows[name], [sizes.steps, *spec.shape]).astype(spec.dtype.as_numpy_dtype)
      for name, spec in trainer.source.spec.FlattenItems()
    }
    drawn, starts = _Drawn(trainer.task), []
    for variable in map(driver.engine.store.by_name.__getitem__, state):
      start = drawn.get(variable.ref()) or _Constant(variables.SpecOf(variable))
      starts.append((start, variable.shape.as_list(), variable.dtype.name))
    notes = {'sizes': sizes, 'starts': starts, 'fields': [*stacks], 'metrics': trainer.step.metrics}
    bundle.Bundle(sources[0], state, {'stacks': [*stacks.values()]}, notes).Write(path)


def _Drawn(task: Any) -> dict[Any, str]:
  """Returns the names in `Sizes.Matrices`, by `variable.ref()`."""
  own = {'table': task.vars.softmax.softmax.weight_0, 'places': task.vars.body.position.wm}
  for i, layer in enumerate(task.body.stack.BlockVars()):
    attention, (up, down) = layer.self_atten.atten, layer.fflayer.fflayer.fc
    own |= {f'{name}_{i}': attention[name].w for name in ('query', 'key', 'value', 'post')}
    own |= {f'up_{i}': up.w, f'down_{i}': down.w}
  return {variable.ref(): name for name, variable in own.items()}


def _Constant(spec: variables.Spec) -> Any:
  """Returns the number with which a variable is filled, or all its values."""
  if isinstance(spec.initializer, first_values.Filled):
    return spec.initializer.Read(()).item()
  first = np.asarray(spec.initializer())
  return first.flat[0].item() if np.all(first == first.flat[0]) else first.tolist()


def Record(experiment: experiment_lib.Experiment, prefix: pathlib.Path) -> None:
  """Trains, evaluates and decodes on the CPU, and writes each program's longest call."""
  found: dict[str, bundle.Bundle] = {}
  with AsIfOnGpu(experiment) as driver:
    machine, sources = driver.engine.machine, dict[str, compiling.Source]()
    load, run = machine.Load, machine.Run

    def Load(name: str, source: compiling.Source) -> None:
      sources[name] = source
      load(name, source)

    def Run(name: str, state: list[str], *rest: Any) -> Any:
      compiled = machine.programs[name]

      def Watched(*arguments: Any) -> Any:
        arrays = {'arguments': list(map(np.array, arguments))}
        results = compiled(*arguments)
        arrays['results'] = list(map(np.array, results))
        steps, kind = int(arrays['arguments'][len(state)][:, 0].sum()), name.split()[0]
        if kind not in found or steps > found[kind].notes['steps']:
          found[kind] = bundle.Bundle(sources[name], state, arrays, {'steps': steps})
        return results

      Watched.args_info, machine.programs[name] = compiled.args_info, Watched
      try:
        return run(name, state, *rest)
      finally:
        machine.programs[name] = compiled

    machine.Load, machine.Run = Load, Run
    driver.Train(1 + _RECORDED_STEPS)  # A first call takes one step.
    for dataset in [x for x in ('Dev', 'Test') if x in experiment.datasets][:1]:
      (driver.Decode if experiment.decodes else driver.Evaluate)(dataset)
  for kind, one in found.items():
    one.Write(prefix.with_name(f'{prefix.name}.{kind}.npz'))
