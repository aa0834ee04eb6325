"""Plays the trainer of `toys.Toy` for a sweep, and starts in a moment.

Its loss is `Loss`, and some widths misbehave. It adds what it does to `events.jsonl`, and waits
after the score of a step while a file `hold-<trial>-<step>` exists.
"""

import json
import math
import os
import signal
import sys
import time

STEPS = (10, 20, 30, 40)
NAN, CRASH, REFUSED, KILLED, OVERFITS = range(101, 106)


def Loss(rate, width, step):
  return (math.log10(rate) + 3) ** 2 + 1 / width + 10 / step + (width == OVERFITS) * (step > 20)


def _Publish(path, text):
  os.makedirs(os.path.dirname(path), exist_ok=True)
  with open(f'{path}.tmp', 'w') as file:
    file.write(text)
  os.replace(f'{path}.tmp', path)


def _Fail(message):
  print(f'error: {message}', file=sys.stderr)
  sys.exit(2)


def _Main():
  stop = []
  signal.signal(signal.SIGTERM, lambda *unused: stop.append(True))
  flags, values = {}, {'train.learning_rate': '0.02', 'task.width': '8'}
  for name, _, text in (word[2:].partition('=') for word in sys.argv[1:]):
    flags[name] = text
    if name == 'model_params_override':
      values.update(map(str.strip, x.split(':', 1)) for x in text.split(';') if ':' in x)
  logdir, rate, width = (
    flags['logdir'],
    float(values['train.learning_rate']),
    int(values['task.width']),
  )
  trial = os.path.basename(logdir)

  def Note(what, step):
    event = {'trial': trial, 'what': what, 'step': step, 'flags': flags}
    event |= {'pid': os.getpid(), 'parent': os.getppid()}
    with open('events.jsonl', 'a') as file:
      file.write(json.dumps(event) + '\n')

  if 'typo' in flags:
    _Fail("Unknown command line flag 'typo'")
  if width == REFUSED:
    _Fail(f'the width does not suit {logdir}\x1b[2J.')
  done = max(map(int, os.listdir(f'{logdir}/train') if os.path.isdir(f'{logdir}/train') else [0]))
  _Publish(f'{logdir}/control/params.txt', f'task.train.max_steps : {STEPS[-1]}\n')
  print('warning: this is no real trainer.', file=sys.stderr)
  Note('start', done)
  for step in (x for x in STEPS if x > done):
    if step == 20 and width == CRASH:
      raise ZeroDivisionError('in the task')
    if step == 20 and width == KILLED:
      os.kill(os.getpid(), signal.SIGKILL)
    loss = math.nan if step == 20 and width == NAN else Loss(rate, width, step)
    _Publish(f'{logdir}/eval_dev/score-{step:08d}.txt', f'gain: {-loss!r}\nloss: {loss!r}\n')
    if os.path.exists(hold := f'hold-{trial}-{step}'):
      Note('hold', step)
    while os.path.exists(hold) and not stop:
      time.sleep(0.01)
    if stop:
      while os.path.exists('slow-save'):
        time.sleep(0.01)
      os.makedirs(f'{logdir}/train/{step}')
      Note('saved', step)
      sys.exit(75)
  Note('finished', STEPS[-1])


if __name__ == '__main__':
  _Main()
