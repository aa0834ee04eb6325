"""Writes a checkpoint as a SavedModel that plain TensorFlow loads, or as a file for LiteRT."""

from collections.abc import Mapping, Sequence
import dataclasses
import json
import logging
import os
import tempfile
from typing import Any

import numpy as np
import tensorflow as tf

from ciklo.core.base import errors
from ciklo.core.base import files
from ciklo.core.base import target
from ciklo.core.state import variables
from ciklo.core.task import experiment as experiment_lib
from ciklo.core.text import tokenizer
from ciklo.executors.export import comparison
from ciklo.executors.export import examples as examples_lib
from ciklo.executors.export import folders
from ciklo.executors.export import host_part
from ciklo.executors.export import int8
from ciklo.executors.export import litert_converter
from ciklo.executors.export import litert_file
from ciklo.executors.export import loading
from ciklo.executors.export import saving
from ciklo.executors.export import subgraphs
from ciklo.executors.export import weights
from ciklo.executors.storage import checkpoints
from ciklo.executors.storage import provenance

log = logging.getLogger('ciklo')

FORMAT_VERSION, MANIFEST, DEFAULT = loading.FORMAT_VERSION, loading.MANIFEST, saving.DEFAULT
_FOR_INT8 = 'Train with train.quantize.bits : 8, or leave out --int8.'


@dataclasses.dataclass(frozen=True)
class Options:
  """How an export holds its weights.

  Attributes:
    ema: whether to take the moving averages. None does as evaluation does.
    freeze: whether they are constants in the graph, and not variables.
    guarantee_const: whether the variables are marked as never changing, for TPU serving.
    bfloat16: 'weights' stores them in that type; 'all' also computes in it.
    int8: whether those of products, convolutions and tables are stored in 8 bits.
    subgraphs: the names of those to write, if not all. The first serves as the default.
  """

  ema: bool | None = None
  freeze: bool = False
  guarantee_const: bool = False
  bfloat16: str | None = None
  int8: bool = False
  subgraphs: Sequence[str] = ()


@dataclasses.dataclass(frozen=True)
class LiteRtOptions:
  """What a LiteRT file holds.

  Attributes:
    ema: whether to take the moving averages. None does as evaluation does.
    int8: 'weights' stores them in 8 bits; 'all', or True, also the activations that have a range.
    subgraphs: the names of those to write, if not all. The first serves as the default.
  """

  ema: bool | None = None
  int8: str | bool | None = None
  subgraphs: Sequence[str] = ()


def Export(
  experiment: experiment_lib.Experiment,
  logdir: str,
  prefix: str,
  out: str,
  options: Options | LiteRtOptions,
  examples: examples_lib.Reader | None = None,
) -> dict[str, Any]:
  """Writes the checkpoint `prefix` of a run into the new folder `out`, and returns the manifest.

  An int8 or LiteRT export is tried on `examples`, by default those of training.
  """
  _CheckOptions(options, examples)
  folders.CheckNew(out, 'An export')
  subgraphs.Check(experiment)
  if isinstance(options, LiteRtOptions):
    with target.Target(has_lists=False).Scope():
      built = subgraphs.Build(experiment, logdir, tf.float32, True, options.subgraphs)
    built = _WithNotices(built)
  else:
    dtype = tf.bfloat16 if options.bfloat16 == 'all' else None
    built = subgraphs.Build(experiment, logdir, dtype, options.int8, options.subgraphs)
  ema = experiment.averages_weights if options.ema is None else options.ema
  values = _Values(built.model, prefix, ema)
  if built.generator:
    stored = provenance.Read(prefix, experiment.task_name)
    provenance.CheckVocabularies(built.generator, stored, prefix)
  manifest = dataclasses.asdict(options) | {'format_version': FORMAT_VERSION, 'ema': ema}
  manifest |= {'model': experiment.key, 'step': int(values[variables.GLOBAL_STEP])}
  manifest |= {'task': experiment.task_name} if experiment.task_name else {}
  manifest['notices'] = any(x.keys() & subgraphs.NOTICES for x, _ in built.signatures.values())
  manifest['signatures'] = _Sides(built)

  def Compare() -> comparison.Comparison:
    read = examples or examples_lib.OfTraining(experiment, logdir)
    return comparison.Comparison(built, values, read, given=bool(examples))

  with tempfile.TemporaryDirectory() as temporary:
    folder = f'{temporary}/model'
    if isinstance(options, LiteRtOptions):
      manifest |= _WriteLiteRt(built, values, options, Compare(), folder)
    elif options.int8:
      compared, (edited, arrays, report) = Compare(), int8.Store(built, values)
      saving.Save(edited, arrays, folder, options.freeze, options.guarantee_const)
      manifest |= {'weights': report, 'check': compared.With(loading.Open(folder), _FOR_INT8)}
    else:
      arrays = _Plain(built, values, options)
      saving.Save(built, arrays, folder, options.freeze, options.guarantee_const)
    files.Publish(f'{folder}/{MANIFEST}', json.dumps(manifest, indent=2) + '\n')
    vocabulary = f'{logdir}/{experiment.vocabulary_folder}'
    for name in (x for x in files.ListDeep(vocabulary) if '/' not in x):  # Else another task's.
      content = files.ReadBytes(f'{vocabulary}/{name}', 1 << 30)
      files.Publish(f'{folder}/assets.extra/{tokenizer.FOLDER}/{name}', content)
    with folders.Filling(out, 'An export') as place:
      _Copy(folder, place)
  return manifest


def _CheckOptions(options: Options | LiteRtOptions, examples: Any) -> None:
  if isinstance(options, LiteRtOptions):
    if options.int8 not in (None, False, True, 'weights', 'all'):
      raise errors.UserError(f"int8 is None, 'weights' or 'all', not {options.int8!r}.")
    litert_file.Library()
    return
  if options.freeze and options.guarantee_const:
    raise errors.UserError('guarantee_const marks variables, and a frozen export has none.')
  if options.bfloat16 not in (None, 'weights', 'all'):
    raise errors.UserError(f"bfloat16 is None, 'weights' or 'all', not {options.bfloat16!r}.")
  if options.int8 not in (False, True):
    raise errors.UserError(f'int8 is True or False for a SavedModel, not {options.int8!r}.')
  if options.int8 and options.bfloat16:
    raise errors.UserError('the weights are stored in int8 or in bfloat16. Choose one.')
  if examples and not options.int8:
    raise errors.UserError(
      'examples are for an export in int8 or to LiteRT, which is tried on them.'
    )


def _WithNotices(built: subgraphs.Subgraphs) -> subgraphs.Subgraphs:
  """Returns the subgraphs once each, with their notices under their own names."""
  every, suffix = built.signatures, subgraphs.WITH_NOTICES
  once = {k: every.get(k + suffix, x) for k, x in every.items() if not k.endswith(suffix)}
  return dataclasses.replace(built, signatures=once)


def _Sides(built: subgraphs.Subgraphs) -> dict[str, Any]:
  return {
    saving.SignatureName(name): {'inputs': sorted(inputs), 'outputs': sorted(outputs)}
    for name, (outputs, inputs) in built.signatures.items()
  }


def _Values(model: Mapping[str, tf.Variable], prefix: str, ema: bool) -> checkpoints.Values:
  stored = weights.Open(model, prefix, ema)
  values = {name: weights.Read(x, name, prefix) for name, x in stored.items()}
  return {
    name: values.get(name, np.zeros(v.shape, v.dtype.as_numpy_dtype)) for name, v in model.items()
  }


def _Plain(
  built: subgraphs.Subgraphs, values: checkpoints.Values, options: Options
) -> dict[str, np.ndarray]:
  stored = {name: np.asarray(values[name]) for name in built.weights}
  for name in stored:
    if options.bfloat16 and built.model[name].trainable and stored[name].dtype == np.float32:
      stored[name] = stored[name].astype(tf.bfloat16.as_numpy_dtype)
  return stored


def _WriteLiteRt(
  built: subgraphs.Subgraphs,
  values: checkpoints.Values,
  options: LiteRtOptions,
  compared: comparison.Comparison,
  folder: str,
) -> dict[str, Any]:
  """Returns what the manifest says of the file."""
  quantised = 'all' if options.int8 is True else options.int8 or None
  model, host = host_part.Split(built)
  saving.Save(host, {}, f'{folder}/{loading.HOST}')
  calibration = {}
  has_examples = compared.batches.keys() == built.signatures.keys()
  if quantised == 'all' and has_examples and litert_converter.FitsRanges(model):
    ahead = loading.OfSavedModel(f'{folder}/{loading.HOST}')
    for name, batches in compared.SetAside().items():
      before = ahead.get(name + host_part.BEFORE)
      calibration[name] = list(map(before.run, batches)) if before else []
  content, ranges, regridded = litert_converter.Convert(model, values, quantised, calibration)
  if regridded:
    log.warning(
      f'{regridded:,} weights are rounded again, since they were trained on another grid than that '
      "of LiteRT's kernels. train.quantize.bits : 8 trains on that one, and a SavedModel keeps any."
    )
  files.Publish(f'{folder}/{litert_file.NAME}', content)
  advice = 'Try --int8=weights.' if ranges else _FOR_INT8 if quantised else 'Export a SavedModel.'
  report = {'float_bytes': int8.FloatBytes(model, values), 'bytes': len(content), 'ranges': ranges}
  return {
    'format': 'litert',
    'int8': quantised,
    'signatures': _Sides(model),
    'weights': report | litert_file.Contents(content),
    'check': compared.With(loading.Open(folder), advice, bool(quantised)),
  }


def _Copy(source: str, out: str) -> None:
  """Copies the model's own file last, so that a server sees no export until it is whole."""
  paths = [os.path.join(at, name) for at, _, names in os.walk(source) for name in names]
  last = f'{source}/saved_model.pb', f'{source}/{litert_file.NAME}'
  for path in sorted(paths, key=last.__contains__):
    with open(path, 'rb') as file, files.Publishing(out + path[len(source) :]) as write:
      while chunk := file.read(1 << 24):
        write(chunk)
