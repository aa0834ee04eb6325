"""Writes a checkpoint as a SavedModel that plain TensorFlow loads."""

from collections.abc import Mapping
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
from ciklo.core.state import variables
from ciklo.core.task import experiment as experiment_lib
from ciklo.core.text import tokenizer
from ciklo.executors.base import failed_writes
from ciklo.executors.export import folders
from ciklo.executors.export import subgraphs
from ciklo.executors.export import weights
from ciklo.executors.session import sessions
from ciklo.executors.storage import checkpoints
from ciklo.executors.storage import provenance

log = logging.getLogger('ciklo')

FORMAT_VERSION = 1
MANIFEST, DEFAULT = 'assets.extra/ciklo.json', 'serving_default'
_MAX_GRAPH_BYTES = 2000 << 20
_v1 = tf.compat.v1


@dataclasses.dataclass(frozen=True)
class Options:
  """How an export holds its weights.

  Attributes:
    ema: whether to take the moving averages. None does as evaluation does.
    freeze: whether they are constants in the graph, and not variables.
    guarantee_const: whether the variables are marked as never changing, for TPU serving.
    bfloat16: 'weights' stores them in that type; 'all' also computes in it.
  """

  ema: bool | None = None
  freeze: bool = False
  guarantee_const: bool = False
  bfloat16: str | None = None


def Export(
  experiment: experiment_lib.Experiment, logdir: str, prefix: str, out: str, options: Options
) -> dict[str, Any]:
  """Writes the checkpoint `prefix` of a run into the new folder `out`, and returns the manifest."""
  if options.freeze and options.guarantee_const:
    raise errors.UserError('guarantee_const marks variables, and a frozen export has none.')
  if options.bfloat16 not in (None, 'weights', 'all'):
    raise errors.UserError(f"bfloat16 is None, 'weights' or 'all', not {options.bfloat16!r}.")
  folders.CheckNew(out, 'An export')
  subgraphs.Check(experiment)
  built = subgraphs.Build(experiment, logdir, tf.bfloat16 if options.bfloat16 == 'all' else None)
  ema = experiment.averages_weights if options.ema is None else options.ema
  values = _Values(built.model, prefix, ema)
  if built.generator:
    provenance.CheckVocabularies(built.generator, provenance.Read(prefix), prefix)
  manifest = dataclasses.asdict(options) | {'format_version': FORMAT_VERSION, 'ema': ema}
  manifest |= {'model': experiment.key, 'step': int(values[variables.GLOBAL_STEP])}
  manifest['notices'] = any(x.keys() & subgraphs.NOTICES for x, _ in built.signatures.values())
  manifest['signatures'] = {
    _SignatureName(name): {'inputs': sorted(inputs), 'outputs': sorted(outputs)}
    for name, (outputs, inputs) in built.signatures.items()
  }
  with tempfile.TemporaryDirectory() as folder:
    _Save(built, values, options, f'{folder}/model')
    files.Publish(f'{folder}/model/{MANIFEST}', json.dumps(manifest, indent=2) + '\n')
    for name in files.List(vocabulary := f'{logdir}/{tokenizer.FOLDER}'):
      content = files.ReadBytes(f'{vocabulary}/{name}', 1 << 30)
      files.Publish(f'{folder}/model/assets.extra/{tokenizer.FOLDER}/{name}', content)
    with folders.Filling(out, 'An export') as target:
      _Copy(f'{folder}/model', target)
  return manifest


def _SignatureName(subgraph: str) -> str:
  return DEFAULT if subgraph == 'default' else subgraph


def _Values(model: Mapping[str, tf.Variable], prefix: str, ema: bool) -> checkpoints.Values:
  stored = weights.Open(model, prefix, ema)
  values = {name: weights.Read(x, name, prefix) for name, x in stored.items()}
  return {
    name: values.get(name, np.zeros(v.shape, v.dtype.as_numpy_dtype)) for name, v in model.items()
  }


def _Save(
  built: subgraphs.Subgraphs, values: checkpoints.Values, options: Options, out: str
) -> None:
  stored = {name: np.asarray(values[name]) for name in built.weights}
  for name in stored:
    if options.bfloat16 and built.model[name].trainable and stored[name].dtype == np.float32:
      stored[name] = stored[name].astype(tf.bfloat16.as_numpy_dtype)
  if options.freeze and sum(x.nbytes for x in stored.values()) > _MAX_GRAPH_BYTES:
    raise errors.UserError('the weights are too large to freeze: a graph holds less than 2 GiB.')
  with tf.Graph().as_default() as graph:
    kept, inputs, feed = {}, {}, {}
    for name, value in stored.items():
      if options.freeze:
        tensor = tf.constant(value, name=name)
      else:
        first = _v1.placeholder_with_default(tf.zeros(value.shape, value.dtype), value.shape)
        kept[name], feed[first] = tf.Variable(first, trainable=False, name=name), value
        tensor = kept[name].read_value()
      tensor = tf.guarantee_const(tensor) if options.guarantee_const else tensor
      inputs[built.weights[name]] = tf.cast(tensor, built.model[name].dtype)
    tf.import_graph_def(built.graph_def, inputs, name='model')

    def Described(names: Mapping[str, str]) -> dict[str, Any]:
      tensors = {key: graph.get_tensor_by_name(f'model/{name}') for key, name in names.items()}
      return {
        key: _v1.TensorInfo(
          name=x.name, dtype=x.dtype.as_datatype_enum, tensor_shape=x.shape.as_proto()
        )
        for key, x in tensors.items()
      }

    signatures = {
      _SignatureName(name): _v1.saved_model.build_signature_def(
        Described(feeds), Described(fetches), tf.saved_model.PREDICT_METHOD_NAME
      )
      for name, (fetches, feeds) in built.signatures.items()
    }
    with sessions.Open(graph, sessions.CpuConfig()) as session:
      session.run([variable.initializer for variable in kept.values()], feed)
      with failed_writes.Explained(f'a first copy of the export in {tempfile.gettempdir()}'):
        builder = _v1.saved_model.Builder(out)
        builder.add_meta_graph_and_variables(
          session,
          [tf.saved_model.SERVING],
          signatures,
          [graph.get_tensor_by_name(f'model/{name}') for name in built.assets] or None,
          clear_devices=True,
          main_op=tf.group([graph.get_operation_by_name(f'model/{x}') for x in built.initializers]),
          strip_default_attrs=True,
          saver=_v1.train.Saver(kept, sharded=True, allow_empty=True),
        )
        builder.save()


def _Copy(source: str, out: str) -> None:
  """Copies `saved_model.pb` last, so that a server sees no export until it is whole."""
  paths = [os.path.join(at, name) for at, _, names in os.walk(source) for name in names]
  for path in sorted(paths, key=lambda path: path.endswith('saved_model.pb')):
    with open(path, 'rb') as file, files.Publishing(out + path[len(source) :]) as write:
      while chunk := file.read(1 << 24):
        write(chunk)
