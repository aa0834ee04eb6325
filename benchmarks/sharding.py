"""What depth costs a start, and what two hosts that share a model each hold. For Linux."""

import argparse
import contextlib
import os
import pathlib
import shutil
import subprocess
import sys
import tempfile
import time

from benchmarks import timing
from tests.support import commands

_LARGE = [*timing.TRAINER, '--model=lm.synthetic.Dense500M']
_SHORT = 'train.save_interval_steps : 3; train.max_steps : 6; train.save_max_to_keep : 1'


def _Depth() -> None:
  os.environ['CIKLO_CACHE_DIR'] = ''
  from ciklo.executors import process

  process.ImportTensorFlow()
  from ciklo import model_registry
  from ciklo.executors import driver

  print('| Layers | Stacked | Building, s | Compiling, s |\n| --- | --- | --- | --- |')
  for i, (layers, stacked) in enumerate(
    [(2, True), (4, True), (96, True), (4, False), (40, False)]
  ):
    overrides = f'task.body.num_layers : {layers}; task.body.stacked : {stacked}'
    experiment = model_registry.GetExperiment('lm.shakespeare.Transformer', overrides)
    with driver.Driver(experiment, engine='pjrt') as running:
      start, call, built = time.monotonic(), running.trainer.call, time.monotonic()
      call.Compile()
    if i:  # The first loads the libraries.
      print(f'| {layers} | {stacked} | {built - start:.1f} | {time.monotonic() - built:.1f} |')


def _Run(label: str, logdir: pathlib.Path, mesh: str, rows: int, hosts: int, kill: bool) -> None:
  """Prints each process's peak memory. With `kill`, host 1 dies within the second save."""
  command = [*_LARGE, f'--logdir={logdir}', f'--mesh={mesh}']
  command.append(f'--model_params_override={_SHORT}; input.batch_size : {rows}')
  party = [f'--coordinator={commands.FreeAddresses(1)[0]}', f'--num_hosts={hosts}']
  with contextlib.ExitStack() as stack:
    log, start = stack.enter_context(tempfile.TemporaryFile('w+')), time.monotonic()
    options = {'stdout': log, 'stderr': subprocess.STDOUT}
    each = [[*party, f'--task={i}'] for i in range(hosts)] if hosts > 1 else [[]]
    started = [stack.enter_context(timing.Started(command + x, **options)) for x in each]
    while kill and not any(logdir.glob('train/ckpt-00000006.*.1-2.index')):
      if time.monotonic() > start + 1800:
        sys.exit('the second save has not begun.')
      time.sleep(0.05)
    if kill:
      started[1].kill()
    ends = [os.wait4(x.pid, 0) for x in started]
    statuses = [os.waitstatus_to_exitcode(status) for _, status, _ in ends]
    if statuses != ([1, -9] if kill else [0] * hosts):
      log.seek(0)
      sys.exit(log.read())
  peaks = ' and '.join(f'{usage.ru_maxrss * 1024 / 1e9:.1f}' for *_, usage in ends)
  steps = [int(x.name[5:13]) for x in logdir.glob('train/ckpt-????????.index')]
  scores = ''.join(x.read_text() for x in logdir.glob('eval_dev/score-00000006.txt'))
  loss = next((x for x in scores.splitlines() if x.startswith('loss')), '')
  print(
    f'| {label}, `{mesh}` | {peaks} | {steps} | {loss} | {time.monotonic() - start:.0f} |',
    flush=True,
  )


def _Memory() -> None:
  print('| Run | Peak of each process, GB | Checkpoints | Dev | Seconds |\n|' + ' --- |' * 5)
  with tempfile.TemporaryDirectory() as folder:
    logdir = pathlib.Path(folder, 'run')
    _Run('two hosts, one killed', logdir, 'fsdp=2', 1, 2, kill=True)
    _Run('resumed', logdir, 'model=2', 2, 2, kill=False)
    shutil.rmtree(logdir)
    _Run('one process', logdir, 'data=1', 2, 1, kill=False)


def Main() -> None:
  parts = {'depth': _Depth, 'memory': _Memory}
  parser = argparse.ArgumentParser(description=__doc__)
  parser.add_argument('part', choices=parts)
  parts[parser.parse_args().part]()


if __name__ == '__main__':
  Main()
