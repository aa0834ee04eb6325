"""Holds SmolLM2 in Ciklo to `transformers`, `peft` and `trl`: ids, logits, texts and losses."""

import argparse
import json
import pathlib
import subprocess
import sys
import tempfile

import numpy as np

from benchmarks import quality
from benchmarks import timing
from benchmarks.peers import install
from ciklo.executors import process

_BASE = 'HuggingFaceTB/SmolLM2-135M'
_PROMPTS = [
  'The meaning of life is',
  'In 1905, Albert Einstein published',
  'def fibonacci(n):',
  'Grüße aus Köln! 犬 costs $5, and',
]
_CAPITALS = {'France': 'Paris', 'Peru': 'Lima', 'New Zealand': 'Wellington', 'Japan': 'Tokyo'}


def _Peer(python: str, *args: object) -> str:
  command = [python, timing.FOLDER / 'llama_peer.py', *args]
  done = subprocess.run(command, capture_output=True, text=True)
  return sys.exit(done.stderr) if done.returncode else done.stdout


def _TextsAgree(python: str, folder: pathlib.Path) -> bool:
  process.ImportTensorFlow()
  from ciklo import model_registry
  from ciklo.core import cluster_factory
  from ciklo.core.nested_map import NestedMap
  from ciklo.executors import driver

  for name in ('prompts.txt', 'input.txt'):
    (folder / name).write_text('\n'.join(_PROMPTS), encoding='utf-8')
  _Peer(python, 'texts', _BASE, folder / 'prompts.txt', folder / 'peer.npz')
  peer, records = np.load(folder / 'peer.npz'), []
  own = 'task.body.stacked : False; input.sequence_length : 32'
  experiment = model_registry.GetExperiment('lm.llama.SmolLm2', own, '', str(folder))
  with driver.Driver(experiment) as running:
    running.Decode('Prompts', records.append)
  texts = sum(x['text'] == y for x, y in zip(records, peer['texts'], strict=True))
  with cluster_factory.SetEval(True):
    task, error, ids = experiment.Task('Dev').Instantiate(), 0.0, 0
    for ref, value in task.PretrainedValues().items():
      ref.deref().assign(value.astype(np.float32))
    for i, own in enumerate(task.input.prepared_tokenizer.Encode(_PROMPTS)):
      ids += list(own) == list(peer[f'prompt{i}'])
      row = peer[f'ids{i}'].astype(np.int32)
      batch = NestedMap(ids=row, starts=np.zeros(row.shape, np.float32))
      logits = task.ComputePredictions(task.theta, batch).logits
      error = max(error, np.abs(logits - peer[f'logits{i}']).max())
  print(f'of {len(_PROMPTS)} prompts, {ids} have the same ids and {texts} the same greedy text')
  print(f'logits differ by at most {error:.1e}', flush=True)
  return ids == texts == len(_PROMPTS) and error < 1e-3


def _LossesAgree(python: str, folder: pathlib.Path, name: str) -> bool:
  """Trains a few steps, and hands the peer the export."""
  folder.mkdir()
  rows, prefers = [], name == 'Dpo'
  for country, city in _CAPITALS.items():
    answers = (
      {'chosen': f'It is {city}.', 'rejected': 'No idea.'} if prefers else {'completion': city}
    )
    row = {key: [{'role': 'assistant', 'content': text}] for key, text in answers.items()}
    rows.append({'prompt': [{'role': 'user', 'content': f'The capital of {country}?'}], **row})
  for split in ('train', 'dev'):
    (folder / f'{split}.jsonl').write_text(''.join(json.dumps(x) + '\n' for x in rows))
  overrides = (
    'train.max_steps : 4; input.sequence_length : 64; train.lr_schedule.warmup_steps : 1; '
    'train.learning_rate : 2e-4; program_schedule.eval_programs : []'
  )
  flags = f'--model=lm.llama.{name}', f'--data_dir={folder}', f'--model_params_override={overrides}'
  own = quality.Report(name, folder / 'run', 'evaler_once_dev', *flags)['loss']
  export = [sys.executable, '-m', 'ciklo.tools.cli', 'export', '--format=safetensors']
  export += [f'--logdir={folder}/run', f'--out={folder}/out', *['--adapters'] * (not prefers)]
  subprocess.run(export, check=True)
  args = 'dpo' if prefers else 'sft', f'{_BASE}-Instruct', folder / 'out', folder / 'dev.jsonl'
  other = float(_Peer(python, *args).split()[-1])
  print(f'{name}: the loss is {own:.6f} in Ciklo and {other:.6f} in trl', flush=True)
  return abs(own - other) < 1e-4


def Main() -> None:
  parser = argparse.ArgumentParser(description=__doc__)
  parser.add_argument('peers', metavar='DIR', help='where the peers are installed')
  python = install.Python(parser.parse_args().peers, 'torch')
  with tempfile.TemporaryDirectory() as name:
    folder = pathlib.Path(name)
    same = [_LossesAgree(python, folder / x, x) for x in ('ChatLora', 'Dpo')]
    sys.exit(not all([_TextsAgree(python, folder), *same]))


if __name__ == '__main__':
  Main()
