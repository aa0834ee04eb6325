"""Checks that `transformers` and `peft` compute from an export what Ciklo does.

  python -m benchmarks.handing_back PYTHON_WITH_PEFT [FAMILY...]

Tiny models get random changes to all that training would change. Each is then exported.
"""

import pathlib
import subprocess
import sys
import tempfile
from typing import Any

import numpy as np
import tensorflow as tf

from ciklo import model_registry
from ciklo import predictor
from ciklo.core.base import cluster_factory
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.state import variables
from ciklo.executors.storage import checkpoints

_TEXT, _TOLERANCE = 'a Tiny random model', 1e-4
_KEYS = {
  'gpt2': 'lm.gpt2.DistilGpt2',
  **dict.fromkeys(['llama', 'mistral', 'qwen2'], 'lm.llama.SmolLm2'),
  'bert': 'summarization.compression.DraftRefine',
}
_LORA = 'train.lora.rank : 2; train.lora.alpha : 5'
_FORMS = {
  'whole': '',
  'lora': _LORA,
  'stacked_lora': f'{_LORA}; task.body.stacked : True',
  'some_lora': f"{_LORA}; train.lora.pattern : '(query|value)/w/'; train.lora.also_train : '_ln/'",
}


def _Changed(key: str, overrides: str, logdir: str) -> tuple[Any, np.ndarray]:
  """Writes a checkpoint, and returns the ids of the text and the model's outputs for them."""
  experiment = model_registry.GetExperiment(key, overrides).FollowPretrained()
  rng, values = np.random.default_rng(0), {variables.GLOBAL_STEP: np.int64(1)}
  with cluster_factory.Cluster(True, logdir=logdir):
    task = experiment.Task('Dev').Instantiate()
    given = task.PretrainedValues()
    for variable in task.variables:
      value = np.asarray(given.get(variable.ref(), variable), np.float32)
      change = rng.normal(0, 0 if variables.IsFrozen(variable) else 0.1, value.shape)
      values[variables.SpecOf(variable).name] = variable.assign(np.float32(value + change)).numpy()
    checkpoints.Folder(f'{logdir}/train').Save(1, values)
    ids = tf.constant(task.input.prepared_tokenizer.Encode([_TEXT]), tf.int32)
    if 'encoder' in task.params:
      return ids[0], task.encoder(ids, tf.zeros(ids.shape))
    batch = NestedMap(ids=ids, starts=tf.zeros(ids.shape))
    return ids[0], task.ComputePredictions(task.theta, batch).logits


def Main(python: str, *families: str) -> None:
  peer, wanted = [python, str(pathlib.Path(__file__).with_name('handing_back_peer.py'))], {}
  with tempfile.TemporaryDirectory() as folder:
    subprocess.run([*peer, 'write', folder], check=True)
    for family in families or _KEYS:
      key, layer = _KEYS[family], 'encoder' * (family == 'bert')
      own = f"task.{layer}{'.' * bool(layer)}pretrained : '{folder}/{family}'; "
      own += 'input.num_generated : 110' if layer else 'input.sequence_length : 32'
      for form in (x for x in _FORMS if not (layer and 'stacked' in x)):
        overrides, logdir = f'{own}; {_FORMS[form]}', f'{folder}/{family}_{form}'
        expected = _Changed(key, overrides, logdir)
        for alone in (False, True) if 'lora' in form else (False,):
          out = f'{logdir}_{"alone" if alone else "merged"}'
          options = predictor.SafetensorsOptions(adapters=alone, layer=layer)
          predictor.Export(logdir, out, None, options, key, overrides)
          wanted[out] = expected
    subprocess.run([*peer, 'run', _TEXT, *wanted], check=True)
    agree = True
    for out, (ids, outputs) in wanted.items():
      found = np.load(f'{out}.npz')
      same = np.array_equal(found['ids'], ids)
      gap = np.abs(found['outputs'] - outputs).max() if same else np.inf
      agree &= gap < _TOLERANCE
      print(f'{pathlib.Path(out).name:30} largest difference {gap:.1e}')
  sys.exit(None if agree else 'Some exports give other ids or outputs.')


if __name__ == '__main__':
  Main(*sys.argv[1:])
