"""Times GPT-2 124M in bfloat16 beside compiled PyTorch and plain JAX, and checks results.

  (nothing)         lowers and times, on a machine that has everything
  lower DIR         writes Ciklo's train loop, as the engine pjrt lowers it for a GPU
  time DIR          times that and the peers on JAX's first device
  record DIR KEY..  runs small forms of registered experiments on the CPU, and writes their calls
  check DIR         runs those on JAX's first device, and compares

`lower` and `record` need TensorFlow and no GPU. `time` needs jax and torch, and `check` only jax.
"""

import argparse
import os
import pathlib
import subprocess
import sys
import tempfile

from benchmarks.accelerator import model
from benchmarks.accelerator import rounds


def _Lowering():
  from ciklo.executors import process

  os.environ['CUDA_VISIBLE_DEVICES'] = ''
  process.ImportTensorFlow()
  from benchmarks.accelerator import lowering

  return lowering


def _Lower(folder: pathlib.Path, size: str, systems: list[str], overrides: str) -> None:
  lowering = _Lowering()
  for form in dict.fromkeys(rounds.SYSTEMS[name].form for name in systems):
    lowering.Lower(
      model.SIZES[size], f'{lowering.FORMS[form]}; {overrides}', folder / f'{form}.npz'
    )


def _Record(folder: pathlib.Path, keys: list[str], overrides: str) -> None:
  lowering = _Lowering()
  from tests.support import small

  if unknown := [key for key in keys if key not in small.SMALL] or not keys:
    raise SystemExit(f'{unknown if keys else "record"}: name some of {", ".join(small.SMALL)}.')
  for key in keys:
    with tempfile.TemporaryDirectory() as data:
      make = small.Maker(key, pathlib.Path(data))
      lowering.Record(make(f'input.batch_size : 4; {overrides}'), folder / 'calls' / key)


def _Check(folder: pathlib.Path) -> None:
  from benchmarks.accelerator import replay

  if not (paths := sorted(folder.glob('calls/*.npz'))):
    raise SystemExit(f'{folder} has no calls. Write some with `record`.')
  print('| Call | State | Results | Whole numbers that differ | Repeats | Bits |')
  print('| --- ' * 6 + '|')
  failed = []
  with rounds.Processes(min(len(paths), os.cpu_count() or 1)) as pool:
    for path, x in zip(paths, pool.map(replay.Check, paths), strict=True):
      cells = path.stem, f'{x.state:.1e}', f'{x.results:.1e}', x.integers, x.repeats, x.digest
      print('|', ' | '.join(map(str, cells)), '|', flush=True)
      failed += [] if x.good else [path.stem]
  if failed:
    raise SystemExit(f'These differ from the CPU or from themselves: {", ".join(failed)}.')


def Main() -> None:
  parser = argparse.ArgumentParser(
    description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
  )
  parser.add_argument('part', nargs='?', choices=['lower', 'time', 'record', 'check'])
  parser.add_argument('folder', nargs='?', type=pathlib.Path, metavar='DIR')
  parser.add_argument('keys', nargs='*', metavar='KEY')
  parser.add_argument('--size', choices=model.SIZES, default='124M', help='for `lower`')
  parser.add_argument('--override', default='', help='of the params, for `lower` and `record`')
  parser.add_argument('--systems', nargs='+', choices=rounds.SYSTEMS, default=rounds.USUAL)
  parser.add_argument('--rounds', type=int, default=7)
  parser.add_argument('--peak_tflops', type=float, help='of a device that Ciklo does not know')
  args = parser.parse_args()
  if (args.part and not args.folder) or (args.keys and args.part != 'record') or args.rounds < 1:
    parser.error('a part takes DIR, only `record` takes keys, and --rounds is at least 1.')
  os.environ.setdefault('XLA_PYTHON_CLIENT_PREALLOCATE', 'false')  # The processes share a GPU.
  if args.part == 'lower':
    _Lower(args.folder, args.size, args.systems, args.override)
  elif args.part == 'time':
    rounds.Report(args.folder, args.systems, args.rounds, args.peak_tflops)
  elif args.part == 'record':
    _Record(args.folder, args.keys, args.override)
  elif args.part == 'check':
    _Check(args.folder)
  else:
    with tempfile.TemporaryDirectory() as name:
      first = [sys.executable, '-m', __package__, 'lower', name, *sys.argv[1:]]
      subprocess.run(first, check=True)  # That process keeps off the GPU.
      rounds.Report(pathlib.Path(name), args.systems, args.rounds, args.peak_tflops)


if __name__ == '__main__':
  Main()
