"""Kills a run at seeded random moments until it has been killed often enough."""

import collections
import json
import random
import signal
import time

from tests.support import runs


def Run(cli, overrides, kills, seed, longest_wait, *flags, **options):
  """Returns how often each signal ended the run. The caller lets it finish."""
  rng, ended_by = random.Random(seed), collections.Counter()
  while ended_by.total() < kills:
    process = cli.Start(overrides, *flags, **options)
    # One kill in four falls into start-up, restoring or compiling.
    if rng.random() < 0.75:
      process.Until('Loop of train')
    time.sleep(rng.uniform(0.05, longest_wait))
    number = rng.choice([signal.SIGKILL, signal.SIGTERM])
    output = process.Signal(number).Wait(None)
    assert process.status in (75, -number), f'status {process.status}:\n{output}'
    ended_by[number.name] += 1
  return ended_by


def AssertSameRun(a, b):
  """Two log directories end with the same state and the same decoded examples."""
  runs.AssertIdentical(runs.Checkpoint(a), runs.Checkpoint(b))
  last = runs.Steps(a / 'train')[-1]
  decoders = sorted(folder.name for folder in a.glob('decoder_*'))
  assert decoders and all(runs.Records(a / x, last) == runs.Records(b / x, last) for x in decoders)


def Losses(folder):
  """Returns the step and the loss of each line of a job's `metrics.jsonl`."""
  rows = map(json.loads, (folder / 'metrics.jsonl').read_text().splitlines())
  return [(row['step'], row['loss']) for row in rows]
