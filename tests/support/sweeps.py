"""`ciklo` with a stand-in for the trainer of its sweeps, and what tests read of a sweep."""

import json
import sys

from ciklo.tools import cli
from ciklo.tools.sweep import children
from tests.support import commands
from tests.support import stand_in

STAND_IN = [sys.executable, '-I', '-S', stand_in.__file__]
RATES = 'train.learning_rate : log(1e-5, 1e-1)'


def Main():
  children.TRAINER = STAND_IN
  cli.Main()


def Words(*flags, ranges=RATES, trials=4, logdir='sweep'):
  """Returns a command line, in which later flags win."""
  own = [f'--model={commands.TOY}', f'--logdir={logdir}', '--objective=eval_dev:loss']
  return ['sweep', *own, f'--ranges={ranges}', f'--trials={trials}', *flags]


def _Lines(path):
  return [json.loads(x) for x in path.read_text().splitlines()] if path.exists() else []


def Rows(folder):
  """Returns a sweep's table, by the trials' numbers."""
  return sorted(_Lines(folder / 'trials.jsonl'), key=lambda row: row['trial'])


def Events(folder, what):
  """Returns what the stand-ins that ran in a folder have done."""
  return [x for x in _Lines(folder / 'events.jsonl') if x['what'] == what]


if __name__ == '__main__':
  Main()
