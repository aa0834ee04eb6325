"""Runs `tests/ported` in Lingvo, and keeps what it gives in `tests/stored/lingvo`.

python -m dev.lingvo_vectors DIR/python    after `benchmarks/peers/install_lingvo DIR`
"""

import json
import os
import pathlib
import shutil
import subprocess
import sys
import tempfile

from dev import build_files

_TASKS = ('speller', 'tagger', 'waves')
_FOLLOW = """
import importlib, json, sys, trajectory
trajectory.tf.flags.FLAGS.mark_as_parsed()
name = sys.argv[1]
importlib.import_module(name)
json.dump(trajectory.Follow(f'{name}.Model', f'{name}/train/ckpt-00000000', 10), open('out', 'w'))
"""


def Main(python: str) -> None:
  with tempfile.TemporaryDirectory() as name:
    folder = pathlib.Path(name)
    for path in (build_files.ROOT / 'tests/ported').glob('*.*'):
      (folder / path.name).write_text(path.read_text().replace('ciklo', 'lingvo'))

    def Run(*args: str) -> None:
      env = os.environ | {'PYTHONPATH': name}
      done = subprocess.run([python, *args], cwd=name, env=env, capture_output=True, timeout=900)
      if done.returncode:
        sys.exit(done.stderr.decode()[-5000:])

    Run('unit_test.py')
    for task in _TASKS:
      flags = [
        f'--model={task}.Model',
        f'--logdir={name}/{task}',
        '--run_locally=cpu',
        '--mode=sync',
      ]
      trainer = ['-m', 'lingvo.trainer', *flags]
      Run(*trainer, '--job=controller,trainer_client,evaler_dev,decoder_dev')
      Run('-c', _FOLLOW, task)
      out = build_files.ROOT / 'tests/stored/lingvo' / task
      shutil.rmtree(out, ignore_errors=True)
      (out / 'train').mkdir(parents=True)
      for path in (folder / task).glob('train/ckpt-*'):
        if path.suffix != '.meta':
          shutil.copy(path, out / 'train')
      scores = {
        job: dict(
          x.split(': ')
          for x in (folder / task / job / 'score-00000010.txt').read_text().splitlines()
        )
        for job in ('eval_dev', 'decoder_dev')
      }
      del scores['decoder_dev']['examples/sec']
      steps = json.loads(
        (folder / 'out').read_text(), parse_float=lambda x: float(f'{float(x):.7g}')
      )
      (out / 'expected.json').write_text(json.dumps({'scores': scores, 'steps': steps}) + '\n')


if __name__ == '__main__':
  Main(os.path.abspath(sys.argv[1]))
