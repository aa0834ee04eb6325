"""Writes a checkpoint as a folder that `transformers` or `peft` loads."""

import dataclasses
import json
import os
from typing import Any

import numpy as np
import tensorflow as tf

from ciklo.core.base import cluster_factory
from ciklo.core.base import errors
from ciklo.core.base import files
from ciklo.core.state import variables
from ciklo.core.task import distillation
from ciklo.core.task import experiment as experiment_lib
from ciklo.core.task import pretrained
from ciklo.core.text import hub_files
from ciklo.executors.export import folders
from ciklo.executors.export import hub_layout
from ciklo.executors.export import peft_form
from ciklo.executors.export import tensor_files
from ciklo.executors.export import weights
from ciklo.executors.storage import provenance


@dataclasses.dataclass(frozen=True)
class Options:
  """What a folder of safetensors holds.

  Attributes:
    ema: whether to take the moving averages. None does as evaluation does.
    bfloat16: whether to store that type, and not the run's.
    adapters: whether to write the adapters alone, and not the model with them merged.
    layer: the pretrained layer to write, such as 'encoder', if that is not the whole task.
  """

  ema: bool | None = None
  bfloat16: bool = False
  adapters: bool = False
  layer: str = ''


def Export(
  experiment: experiment_lib.Experiment, logdir: str, prefix: str, out: str, options: Options
) -> dict[str, Any]:
  """Writes the checkpoint `prefix` of a run into the new folder `out`, and says what it holds."""
  folders.CheckNew(out, 'An export')
  path, params = _Chosen(experiment, options.layer)
  task, model = _Build(experiment, logdir)
  layer = next(x for x in task.Walk() if x.path == task.path + path.removeprefix('task'))
  if not (origin := experiment.origins.get(path)):  # A run of Ciklo 0.1 has kept none.
    origin = pretrained.Read(path, params)
    hub_files.CheckFields(layer, origin.config)
  hub_layout.CheckParams(path, layer, params, origin)
  train = experiment.task.train
  ema = experiment.averages_weights if options.ema is None else options.ema
  values = weights.Open(model, prefix, ema)
  layout = hub_layout.Layout(layer, values, prefix)
  extras = _TokenizerFiles(task.input, prefix, experiment.task_name)
  widest = max((x.dtype for x in layer.variables), key=lambda dtype: dtype.size)
  dtype = np.dtype((tf.bfloat16 if options.bfloat16 else widest).as_numpy_dtype)
  step = int(np.asarray(values[variables.GLOBAL_STEP]))
  about = {'model': experiment.key, 'step': step, 'ema': ema}
  header = {'ciklo': json.dumps(about)}
  with folders.Filling(out, 'An export') as target:
    if options.adapters:
      base = os.path.expanduser(origin.model)
      base = os.path.abspath(base) if os.path.isdir(base) else base
      name, (config, arrays) = peft_form.CONFIG, peft_form.Plan(layer, layout, train.lora, base)
      if train.init_from_checkpoint_rules or os.path.isdir(base):  # Else not worth a download.
        peft_form.CheckBase(layer, layout, base)
      tensor_files.Write(f'{target}/{peft_form.WEIGHTS}', arrays, dtype, header)
    else:
      name, config = hub_files.CONFIG, origin.config | getattr(layer, 'HUB_CONFIG', {})
      config.pop('_name_or_path', None)
      config['dtype'] = config['torch_dtype'] = dtype.name  # Before version 5, the latter is read.
      arrays = {key: layout.Merged(key) for key in layout.entries}
      tensor_files.WriteModel(target, arrays, dtype, header)
    # The config comes last, so that nothing loads the folder until it is whole.
    for file, content in (*extras.items(), (name, json.dumps(config, indent=2) + '\n')):
      files.Publish(f'{target}/{file}', content)
  return about | {'dtype': dtype.name, 'adapters': len(layout.adapters), 'files': files.List(out)}


def _Chosen(experiment: experiment_lib.Experiment, name: str) -> tuple[str, Any]:
  """Returns the path and the params of the layer to write."""
  found = {
    k: p for k, p in pretrained.Layers(experiment.task).items() if hasattr(p.cls, 'DealWeights')
  }
  if distillation.Distils(experiment.task):
    found = {k: p for k, p in found.items() if not k.startswith(pretrained.TEACHER)}
    name = name or 'student'
  if (path := f'task.{name.removeprefix("task.")}'.rstrip('.')) in found:
    return path, found[path]
  ways = [f'--layer={x.removeprefix("task.")}' if x != 'task' else 'no --layer' for x in found]
  raise errors.UserError(
    f'{experiment.key} cannot be written as safetensors: {path} does not start from a pretrained '
    'model, so `transformers` has no class for it. '
    + (f'With {" or ".join(ways)} you get what does.' if ways else 'Export a SavedModel.')
  )


def _Build(experiment: experiment_lib.Experiment, logdir: str) -> tuple[Any, dict[str, Any]]:
  """Returns the task and its variables by name, which have no arrays."""
  graph = tf.Graph()
  store = variables.Store(graph, '')
  p = experiment.Task(experiment.schedule.train_program.dataset_name).Set(is_inference=True)
  with graph.as_default(), store.Scope(), cluster_factory.Cluster(True, logdir=logdir):
    variables.GlobalStep()
    task = p.Instantiate()
    task.input  # noqa: B018 (made here, it takes its vocabulary from `logdir`)
  return task, dict(store.by_name)


def _TokenizerFiles(generator: Any, prefix: str, task_name: str) -> dict[str, Any]:
  if not hasattr(getattr(generator, 'tokenizer', None), 'Files'):
    raise errors.UserError(
      "the run's tokenizer is not that of a pretrained model, so `transformers` cannot load it. "
      'Export a SavedModel.'
    )
  found = generator.prepared_tokenizer.Files()
  provenance.CheckVocabularies(generator, provenance.Read(prefix, task_name), prefix)
  return found
