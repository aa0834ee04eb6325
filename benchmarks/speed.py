"""Trains the workloads in Ciklo and in its peers, in turns, and prints the tables."""

import argparse
import collections
from collections.abc import Callable
import functools
import pathlib
import re
import statistics
import subprocess
import sys
import tempfile
import timeit
from typing import Any

import numpy as np

from benchmarks import speed_report
from benchmarks import timing
from benchmarks.peers import install
from ciklo.executors import process

_MATRIX_SIZE = 2048
_IMPORTS = {
  'ciklo': 'from ciklo.executors import process; process.ImportTensorFlow()',
  'lingvo': 'import tensorflow',
  'keras': 'import keras',
  'torch': 'import torch',
}


def _Systems(folder: str, ported: str, workload: str) -> dict[str, Callable[[], timing.Run]]:
  """Returns a way to run `workload` once for each system. `ported` has Lingvo's task file."""

  def Run(library: str, *arguments: str, **options: Any) -> Callable[[], timing.Run]:
    def Measure() -> timing.Run:
      python = sys.executable if library == 'ciklo' else install.Python(folder, library)
      found = timing.Measure([python, *arguments], **options)
      env = frozenset(options.get('env', {}).items())
      cwd = options.get('cwd', timing.FOLDER.parent)  # The release imports its own way.
      return found._replace(import_mib=_ImportMib(python, _IMPORTS[library], env, cwd))

    return Measure

  lingvo = ['lingvo', '-m', 'lingvo.trainer', f'--model=workloads.{workload}', '--logtostderr']
  lingvo += ['--run_locally=cpu', '--mode=sync', '--job=controller,trainer_client']
  keras = ['keras', 'benchmarks/peers/train_keras.py', workload]
  torch = ['torch', 'benchmarks/peers/train_torch.py', workload]
  ciklo = ['ciklo', *timing.TRAINER[1:]]
  arrays = [*ciklo, f'--model=benchmarks.from_arrays.{workload}']
  one_dnn, cache = {'TF_ENABLE_ONEDNN_OPTS': '1'}, {'CIKLO_CACHE_DIR': f'{folder}/cache'}
  on_tensorflow = {'KERAS_BACKEND': 'tensorflow', **one_dnn}
  # Whether compiling helps a peer depends on the processor, so it runs both ways.
  systems = {
    speed_report.ARRAYS: Run(*arrays),
    speed_report.RELEASED: Run(*arrays, cwd=install.Release(folder)),
    'PyTorch': Run(*torch),
    'PyTorch, compiled': Run(*torch, 'compile'),
  }
  if workload == 'Long':  # The others would hold all the attention weights.
    return systems
  return systems | {
    speed_report.HALF: Run(*arrays, '--model_params_override=task.fprop_dtype:bfloat16'),
    speed_report.AUTOCAST: Run(*torch, 'bfloat16'),
    f'{speed_report.AUTOCAST}, compiled': Run(*torch, 'bfloat16', 'compile'),
    speed_report.SAME_FILE: Run(*ciklo, f'--model=benchmarks.workloads.{workload}'),
    speed_report.LINGVO: Run(*lingvo, cwd=ported),
    'Lingvo with oneDNN': Run(*lingvo, cwd=ported, env=one_dnn),
    'Keras on JAX': Run(*keras, 'jit', env={'KERAS_BACKEND': 'jax', 'JAX_PLATFORMS': 'cpu'}),
    'Keras on TensorFlow': Run(*keras, 'unroll', env=on_tensorflow),
    'Keras on TensorFlow, compiled': Run(*keras, 'unroll', 'jit', env=on_tensorflow),
    speed_report.PJRT: Run(*arrays, '--engine=pjrt', env=cache),
  }


@functools.cache
def _ImportMib(python: str, code: str, env: frozenset[tuple[str, str]], cwd: Any) -> float:
  """Returns the peak memory of a process that only runs `code`."""
  command, pipe = [python, '-c', f'{code}; print(flush=True); input()'], subprocess.PIPE
  options = {'stdin': pipe, 'stdout': pipe, 'stderr': subprocess.DEVNULL}
  with timing.Started(command, dict(env), cwd=cwd, **options) as importing:
    if not importing.stdout.readline():
      sys.exit(f'{python} cannot run: {code}')
    return timing.Mib(importing.pid, 'VmHWM')


def _PrintMatmulRate() -> None:
  """Prints the FLOP/s of a large float32 product, in the faster of TensorFlow and NumPy."""
  process.ImportTensorFlow()
  import tensorflow as tf

  x = np.random.default_rng(0).random([_MATRIX_SIZE] * 2, np.float32)
  times = [timeit.repeat(lambda y=y: y @ y, number=1, repeat=9) for y in (tf.constant(x), x)]
  print(2 * _MATRIX_SIZE**3 / min(map(statistics.median, times)))


def _MatmulRate() -> float:
  # In a process of its own, since importing TensorFlow sets variables that peers would inherit.
  code = 'from benchmarks import speed; speed._PrintMatmulRate()'
  return float(subprocess.check_output([sys.executable, '-c', code], cwd=timing.FOLDER.parent))


def Main() -> None:
  workloads = list(speed_report.WORKLOADS)
  parser = argparse.ArgumentParser(description=__doc__)
  parser.add_argument('folder', metavar='DIR', help="where the peers' environments are kept")
  parser.add_argument('--rounds', type=int, default=3)
  parser.add_argument('--workloads', nargs='+', choices=workloads, default=workloads)
  parser.add_argument('--systems', default='', help='a pattern; only systems whose names have it')
  parser.add_argument('--chart', metavar='PNG', help='where to draw the steps per second')
  args = parser.parse_args()
  runs: speed_report.Runs = collections.defaultdict(lambda: collections.defaultdict(list))
  rates = collections.defaultdict(list)
  with tempfile.TemporaryDirectory() as ported:
    text = (timing.FOLDER / 'workloads.py').read_text()
    pathlib.Path(ported, 'workloads.py').write_text(
      re.sub(r'(?m)^(from|import) ciklo', r'\1 lingvo', text)
    )
    for turn in range(args.rounds):
      for workload in args.workloads:
        known = _Systems(args.folder, ported, workload)
        systems = [pair for pair in known.items() if re.search(args.systems, pair[0])]
        if not systems:
          parser.error(f'--systems matches none of {list(known)}.')
        rates[workload].append(_MatmulRate())
        print(f'{rates[workload][-1] / 1e9:.0f} GFLOP/s', file=sys.stderr, flush=True)
        for system, measure in systems[:: -1 if turn % 2 else 1]:
          run, wanted = measure(), speed_report.WORKLOADS[workload].parameters
          print(f'{workload}, {system}: {run}', file=sys.stderr, flush=True)
          if run.parameters != wanted:
            sys.exit(f'{workload} has {run.parameters} parameters in {system}, not {wanted}.')
          runs[workload][system].append(run)
  print(speed_report.Tables(runs, rates))
  if args.chart:
    speed_report.Chart(runs, args.chart)


if __name__ == '__main__':
  Main()
