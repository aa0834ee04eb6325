"""Times greedy transcription by Whisper in Ciklo and in `transformers`, from samples to texts."""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from typing import Any

import numpy as np

from benchmarks import timing
from benchmarks.peers import install
from ciklo.executors import process

_KEY, _BATCHES = 'asr.whisper.Tiny', (1, 8)


def _Compare(python: str, args: argparse.Namespace, batch: int, folder: str) -> None:
  from ciklo import model_registry
  from ciklo.executors import driver

  own = (
    f'task.pretrained : {args.pretrained!r}; task.language : {args.language!r}; '
    f'input.batch_size : {batch}; input.num_buckets : 0'
  )
  experiment = model_registry.GetExperiment(_KEY, own, '', args.data_dir).FollowPretrained()
  data = experiment.Input('Dev').Instantiate()
  everything = data.NumExamples()
  found = data.ReadExamples(np.linspace(0, everything - 1, min(args.count, everything), dtype=int))
  recordings = {'waveform': found.waveform, 'samples': found.samples}
  np.savez(path := f'{folder}/recordings.npz', **recordings)
  command = [python, timing.FOLDER / 'whisper_peer.py', args.pretrained, args.language, path]
  pipes = {'stdin': subprocess.PIPE, 'stdout': subprocess.PIPE, 'stderr': subprocess.DEVNULL}
  with driver.Driver(experiment) as running, timing.Started(command, **pipes) as peer:

    def Turn(first: int) -> tuple[float, float]:
      """Returns the seconds that each takes for one batch."""
      print(json.dumps([first, first + batch]), file=peer.stdin, flush=True)
      other, wanted = json.loads(peer.stdout.readline())
      time.sleep(0.25)  # Its threads spin for a while.
      start = time.perf_counter()
      out: Any = running.Predict({k: x[first : first + batch] for k, x in recordings.items()})
      rows = zip(out['ids'][:, 0], out['length'][:, 0], strict=True)
      texts = [data.prepared_tokenizer.Decode(ids[:length]) for ids, length in rows]
      seconds = time.perf_counter() - start
      if texts != wanted:
        raise SystemExit(f'The texts differ: {texts} and {wanted}.')
      return seconds, other

    Turn(0)
    starts = range(0, len(found.samples), batch)
    rounds = [np.sum([Turn(x) for x in starts], 0) for _ in range(args.rounds)]
  mine, other = np.transpose(rounds) * 1000 / len(found.samples)
  print(
    f'batch {batch}, {len(found.samples)} recordings with equal texts: Ciklo {timing.Spread(mine)} '
    f'ms each, transformers {timing.Spread(other)} ms, ratio {statistics.median(other / mine):.2f}',
    flush=True,
  )


def Main() -> None:
  parser = argparse.ArgumentParser(description=__doc__)
  parser.add_argument('peers', metavar='DIR', help='where the peers are installed')
  parser.add_argument('--data_dir', required=True, help='recordings of at most 30 seconds')
  parser.add_argument('--pretrained', default='openai/whisper-tiny', help='a name or a folder')
  parser.add_argument('--language', default='en', help="the recordings' language")
  parser.add_argument('--count', type=int, default=16, help='recordings, from the split dev')
  parser.add_argument('--rounds', type=int, default=3, help='passes over them')
  args = parser.parse_args()
  python = install.Python(args.peers, 'torch')
  process.ImportTensorFlow()
  with tempfile.TemporaryDirectory() as folder:
    for batch in _BATCHES:
      _Compare(python, args, batch, folder)


if __name__ == '__main__':
  Main()
