"""The tiny models that `transformers` wrote, and what it computed with them."""

import json
import pathlib
import shutil

import numpy as np
import pytest

from ciklo import model_registry
from tests.support import chats

STORED = pathlib.Path(__file__).parents[1] / 'stored/hub'
RESULTS = json.loads((STORED / 'results.json').read_text())
CASES, PROMPTS = RESULTS['cases'], RESULTS['prompts']


def Write(folder, case='llama', **changes):
  """Writes a model with a tokenizer into `folder / 'model'`, and returns overrides for it."""
  pytest.importorskip('safetensors', reason='needs the extra `hub`')
  own, case = folder / 'model', CASES[case]
  shutil.copytree(STORED / case['model'], own, dirs_exist_ok=True)
  chats.WriteTokenizer(own)
  config = json.loads((own / 'config.json').read_text())
  (own / 'config.json').write_text(json.dumps({**config, **case['changes'], **changes}))
  return f"task.pretrained : '{own}'; input.sequence_length : 32; task.search.max_new_tokens : 8"


def Experiment(name, folder, overrides='', case='llama', **changes):
  """Returns `lm.llama.<name>` on that model, with its data in `folder`."""
  own = f'{Write(folder, case, **changes)}; {overrides}'
  return model_registry.GetExperiment(f'lm.llama.{name}', own, '', str(folder)).FollowPretrained()


def Loaded(experiment, dataset='Dev'):
  """Returns the task with the pretrained weights, for eager use."""
  task = experiment.Task(dataset).Instantiate()
  for ref, value in task.PretrainedValues().items():
    ref.deref().assign(np.asarray(value).astype(np.float32))
  return task
