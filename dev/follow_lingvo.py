"""Trains a ported experiment in both libraries from the same weights and batches, and compares.

python dev/follow_lingvo.py DIR/python PORTED ORIGINAL KEY...

PORTED and ORIGINAL are a project with and without `ciklo port`. Dropout and sampling are turned
off, since the libraries draw other numbers. Ciklo takes its steps as a job does.
"""

import importlib
import json
import os
import re
import subprocess
import sys
import tempfile
from typing import Any

import numpy as np

_STEPS = 4
_QUIET = {'dropout_prob$': 0.0, 'keep_prob$': 1.0, r'\.num_sampled$': 0, 'use_specaugment$': False}


def _WithoutNoise(task: Any) -> None:
  def Visit(path: str, value: Any) -> None:
    for pattern, quiet in _QUIET.items():
      if re.search(pattern, f'.{path}') and value is not None:
        task.Set(**{path: quiet})

  task.Visit(Visit)


def _InCiklo(key: str, folder: str) -> dict[str, Any]:
  from ciklo import model_registry
  from ciklo.executors import driver

  experiment = model_registry.GetExperiment(key)
  _WithoutNoise(experiment.task)
  with driver.Driver(experiment) as run:
    np.savez(f'{folder}/weights', **run.Values())
    layers = run.trainer.task, *run.trainer.task.learners
    losses, shapes = [], {x.name: x.shape.as_list() for own in layers for x in own.vars.Flatten()}
    for step in range(_STEPS):
      [loop] = run.trainer.Advance(step, step + 1)
      losses.append(loop.means.Values()['loss'])
      arrays = loop.last_batch.arrays.FlattenItems()
      np.savez(f'{folder}/{step}', **{k: x[0, 0] for k, x in arrays if x.dtype != object})
  return {'losses': losses, 'variables': shapes}


def _InLingvo(key: str, folder: str) -> dict[str, Any]:
  os.environ['TF_ENABLE_ONEDNN_OPTS'] = '0'  # With it, Lingvo's attention RNNs corrupt memory.
  tf = importlib.import_module('lingvo.compat')
  cluster_factory, py_utils = (
    importlib.import_module(f'lingvo.core.{x}') for x in ('cluster_factory', 'py_utils')
  )
  tf.flags.FLAGS.mark_as_parsed()
  module, _, name = key.rpartition('.')
  definition = getattr(importlib.import_module(module), name)()
  p, batches = definition.Task(), [np.load(f'{folder}/{i}.npz') for i in range(_STEPS)]
  _WithoutNoise(p)
  with tf.Graph().as_default(), cluster_factory.ForTestingWorker(mode='sync', job='trainer_client'):
    task, batch, fed = p.Set(input=definition.Train()).Instantiate(), py_utils.NestedMap(), {}
    for path, x in batches[0].items():
      shape = [
        n if all(y[path].shape[i] == n for y in batches) else None for i, n in enumerate(x.shape)
      ]
      batch.Set(path, fed.setdefault(path, tf.placeholder(x.dtype, shape)))
    task.FPropDefaultTheta(batch)
    task.BProp()
    own, weights = task.vars.Flatten(), np.load(f'{folder}/weights.npz')
    with tf.Session() as session:
      session.run(tf.global_variables_initializer())
      for variable in (x for x in own if x.name[:-2] in weights):
        variable.load(weights[variable.name[:-2]])
      feeds = ({fed[path]: x for path, x in one.items()} for one in batches)
      losses = [float(session.run([task.loss, task.train_op], feed)[0]) for feed in feeds]
  return {'losses': losses, 'variables': {x.name: x.shape.as_list() for x in own}}


def Main(python: str, ported: str, original: str, *keys: str) -> None:
  failed = False
  for key in keys:
    with tempfile.TemporaryDirectory() as folder:
      found = []
      for program, project, side in (
        (sys.executable, ported, 'ciklo'),
        (python, original, 'lingvo'),
      ):
        command = [program, os.path.abspath(__file__), f'--{side}', key, folder]
        done = subprocess.run(
          command, cwd=project, capture_output=True, text=True, errors='replace'
        )
        if done.returncode:
          sys.exit(f'{key} fails in {side}, with status {done.returncode}:\n{done.stderr[-3000:]}')
        found.append(json.loads(done.stdout.splitlines()[-1]))
    own, wanted = ({f'{k} {x}' for k, x in one['variables'].items()} for one in found)
    gap = np.max(np.abs(np.divide(*(one['losses'] for one in found)) - 1))
    print(f'{key}: {len(own)} variables; the losses of {_STEPS} steps differ by {gap:.0e} at most.')
    for name in sorted(own ^ wanted):
      print(f'  only {"Ciklo" if name in own else "Lingvo"} has {name}')
    failed |= bool(own ^ wanted) or not gap < 1e-4
  sys.exit(failed)


if __name__ == '__main__':
  if sys.argv[1] in ('--ciklo', '--lingvo'):
    sys.path[0] = os.getcwd()
    print(json.dumps((_InCiklo if sys.argv[1] == '--ciklo' else _InLingvo)(*sys.argv[2:])))
  else:
    Main(*sys.argv[1:])
