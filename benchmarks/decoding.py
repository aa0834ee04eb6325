"""Milliseconds for each token of a search, in Ciklo and in `transformers` on PyTorch, in turns."""

import argparse
import itertools
import statistics
import subprocess
import time

import numpy as np

from benchmarks import timing
from benchmarks.peers import install
from ciklo.executors import process

_LENGTHS = {'translation': (64, 256), 'gpt2': (64, 512)}


def Decoder(task: str, batch: int, length: int, compiled: bool = False):
  """Returns a driver, and the examples that the peer's script also makes."""
  from ciklo import model_registry
  from ciklo.core.nested_map import NestedMap
  from ciklo.executors import driver
  from ciklo.executors.engine import options

  overrides = f'input.batch_size : {batch}; task.search.max_length : {length}'
  if task == 'gpt2':
    key, ids = 'lm.gpt2.DistilGpt2', np.arange(464, 464 + batch)[:, None].repeat(128, 1)
    examples = NestedMap(ids=ids)
  else:
    key, words = 'mt.multi30k.Transformer', np.ones([batch, 1], np.int32) * (np.arange(64) < 16)
    ids = np.random.default_rng(0).integers(5, 5000, words.shape)
    places = words * np.arange(64)
    src = NestedMap(ids=ids * words, paddings=1 - words, segment_ids=words, segment_pos=places)
    examples = NestedMap(src=src)
  form = options.Options(options.LoopForm.XLA if compiled else None)
  return driver.Driver(model_registry.GetExperiment(key, overrides), options=form), examples


def _Compare(python: str, task: str, batch: int, length: int, rounds: int) -> str:
  command = [python, timing.FOLDER / 'peers/decode_torch.py', task, str(batch)]
  running, examples = Decoder(task, batch, length)
  compiled, _ = Decoder(task, batch, length, compiled=True)
  pipes = {'stdin': subprocess.PIPE, 'stdout': subprocess.PIPE}
  with running, compiled, timing.Started(command, **pipes) as peer:

    def Theirs(tokens: int) -> float:
      print(tokens, file=peer.stdin, flush=True)
      return float(peer.stdout.readline())

    def Ours(own) -> float:
      time.sleep(0.1)  # The other side's threads spin for a while.
      start = time.monotonic()
      found = own.Predict(examples)
      if found.length.min() < length:
        raise SystemExit(f'An output of {task} has ended after {found.length.min()} ids.')
      return time.monotonic() - start

    Ours(running), Ours(compiled), Theirs(16)
    seconds = [[Theirs(length), Ours(running), Ours(compiled)] for _ in range(rounds)]
  theirs, *ours = np.transpose(seconds) * 1e3 / length
  cells = [f'{timing.Spread(x)} | {statistics.median(theirs / x):.2f}' for x in ours]
  return f'| {task} | {batch} | {length} | {timing.Spread(theirs)} | {" | ".join(cells)} |'


def Main() -> None:
  parser = argparse.ArgumentParser(description=__doc__)
  parser.add_argument('folder', metavar='DIR', help="where the peers' environments are kept")
  parser.add_argument('--rounds', type=int, default=3)
  parser.add_argument('--searches', nargs='+', choices=_LENGTHS, default=list(_LENGTHS))
  args = parser.parse_args()
  python = install.Python(args.folder, 'torch')
  process.ImportTensorFlow()
  print('| Search | Batch | Tokens | `transformers` | Ciklo | Ratio | Compiled | Ratio |')
  print('| --- ' * 8 + '|')
  for task in args.searches:
    for batch, length in itertools.product((1, 8), _LENGTHS[task]):
      print(_Compare(python, task, batch, length, args.rounds), flush=True)


if __name__ == '__main__':
  Main()
