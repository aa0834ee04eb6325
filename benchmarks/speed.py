"""Steps per second of Ciklo and of Lingvo, on one task file, in turns."""

import argparse
import os
import pathlib
import re
import statistics
import tempfile

from benchmarks import timing


def Main() -> None:
  parser = argparse.ArgumentParser(description=__doc__)
  parser.add_argument('lingvo', help='the Python that benchmarks/install_lingvo has written')
  parser.add_argument('--rounds', type=int, default=3)
  args = parser.parse_args()
  lingvo = [os.path.abspath(args.lingvo), '-m', 'lingvo.trainer', '--logtostderr']
  lingvo += ['--run_locally=cpu', '--mode=sync', '--job=controller,trainer_client']
  with tempfile.TemporaryDirectory() as ported:
    text = (timing.FOLDER / 'workloads.py').read_text()
    pathlib.Path(ported, 'workloads.py').write_text(
      re.sub(r'(?m)^(from|import) ciklo', r'\1 lingvo', text)
    )
    for name in ('Mlp', 'Conv'):
      model, ours, theirs = f'--model=workloads.{name}', [], []
      for _ in range(args.rounds):
        ours.append(timing.StepsPerSecond([*timing.TRAINER, model]))
        theirs.append(timing.StepsPerSecond([*lingvo, model], ported))
      ratio = statistics.median(ours) / statistics.median(theirs)
      rates = f'Ciklo {timing.Spread(ours)}, Lingvo {timing.Spread(theirs)}'
      print(f'{name}: {rates} steps/s: {ratio:.2f} times', flush=True)


if __name__ == '__main__':
  Main()
