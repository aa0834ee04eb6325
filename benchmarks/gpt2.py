"""Holds DistilGPT2 in Ciklo's layers to the `transformers` library, and then fine-tunes it."""

import argparse
import json
import pathlib
import subprocess
import sys
import tempfile

import numpy as np

from benchmarks import quality
from benchmarks import timing
from ciklo.executors import process

_KEY, _LENGTH = 'lm.gpt2.DistilGpt2', 64
_PROMPTS = [
  'The meaning of life is',
  'In 1905, Albert Einstein published',
  'def fibonacci(n):',
  'Grüße aus Köln! 犬 costs $5, and',
]


def _LargestLogitError(ids: np.ndarray, expected: np.ndarray) -> float:
  process.ImportTensorFlow()
  import tensorflow as tf

  from ciklo import model_registry
  from ciklo.core import cluster_factory
  from ciklo.core.nested_map import NestedMap

  with cluster_factory.SetEval(True):
    task = model_registry.GetExperiment(_KEY).Task('Dev').Instantiate()
    for ref, value in task.PretrainedValues().items():
      ref.deref().assign(value)
    logits = task.ComputePredictions(task.theta, NestedMap(ids=ids, starts=tf.zeros(ids.shape)))
  return float(np.abs(logits.logits - expected).max())


def Main() -> None:
  parser = argparse.ArgumentParser(description=__doc__)
  parser.add_argument('peer', metavar='PYTHON', help='a Python with torch and transformers')
  parser.add_argument('--data_dir', required=True, help='the folder with input.txt')
  args = parser.parse_args()
  with tempfile.TemporaryDirectory() as name:
    folder = pathlib.Path(name)
    prompts, out = folder / 'prompts.txt', folder / 'peer.npz'
    prompts.write_text('\n'.join(_PROMPTS), encoding='utf-8')
    script = timing.FOLDER / 'gpt2_peer.py'
    subprocess.run(
      [args.peer, script, 'distilbert/distilgpt2', prompts, str(_LENGTH), out], check=True
    )
    peer = np.load(out)
    flags = [f'--model={_KEY}', f'--data_dir={args.data_dir}']
    untrained = f"train.max_steps : 0; datasets['Prompts'].file_pattern : {str(prompts)!r}"
    as_it_is = [*flags, f'--model_params_override={untrained}']
    quality.Report('pretrained', folder / 'before', 'decoder_once_prompts', *as_it_is)
    [decoded] = folder.glob('before/decoder_prompts/decoder_out_*.jsonl')
    records = decoded.read_text(encoding='utf-8')
    texts = [json.loads(line)['text'] for line in records.split('\n')[:-1]]
    same = sum(a == b for a, b in zip(texts, peer['texts'], strict=True))
    error = _LargestLogitError(peer['ids'], peer['logits'])
    print(f'transformers {peer["version"]}: {same} of {len(texts)} greedy texts are the same')
    print(f'logits differ by at most {error:.1e}', flush=True)
    quality.Report('pretrained', folder / 'before', 'evaler_once_dev', *as_it_is)
    quality.Report('fine-tuned', folder / 'after', 'evaler_once_dev', *flags)
  sys.exit(same < len(texts) or error > 1e-3)


if __name__ == '__main__':
  Main()
