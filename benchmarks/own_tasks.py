"""Trains three of Lingvo's own experiments in Lingvo and, after `ciklo port`, in Ciklo."""

import argparse
import collections
import functools
import pathlib
import re
import shutil
import statistics
import subprocess
import sys
import tempfile

import numpy as np

from benchmarks import timing
from benchmarks.peers import install

_EXPERIMENTS = ('LeNet5', 'Lstm', 'Transformer')
_SENTENCES = 20_000
_TIMED_SECONDS = 19.5  # Batches differ by bucket, so it takes a good many steps.


def WriteData(folder: str) -> None:
  """Writes random images, and sentences whose words follow Zipf's law."""
  import tensorflow as tf

  rng, home = np.random.default_rng(0), pathlib.Path(folder)
  arrays = [
    rng.integers(0, top, [60_000, *shape], np.uint8)
    for top, shape in [(256, [28, 28, 1]), (10, [])]
  ]
  tf.raw_ops.SaveV2(
    prefix=f'{folder}/images',
    tensor_names=['x_train', 'y_train'],
    shape_and_slices=['', ''],
    tensors=arrays,
  )

  def Sentence(length: int, size: int) -> np.ndarray:
    return 3 + ((size - 4) ** rng.random(length)).astype(np.int64)

  lengths = np.clip(rng.gamma(4, 6.5, _SENTENCES), 3, 90).astype(int)
  for name, marks, size in (
    ('words', ['<epsilon>', '<S>', '</S>', '<UNK>'], 64_000),
    ('pieces', ['<unk>', '<s>', '</s>'], 32_000),
  ):
    words = marks + [f'w{i}' for i in range(len(marks), size)]
    (home / f'{name}.txt').write_text(''.join(f'{x}\t{i}\n' for i, x in enumerate(words)))
  lines = (' '.join(f'w{i}' for i in Sentence(n, 64_000)) for n in lengths)
  (home / 'sentences.txt').write_text('\n'.join(lines) + '\n')
  with tf.io.TFRecordWriter(f'{folder}/pairs.tfrecord') as writer:
    for n in lengths:
      example, (source, target) = tf.train.Example(), (Sentence(n, 32_000) for _ in range(2))
      own = example.features.feature
      for name, ids in (
        ('source_id', [*source, 2]),
        ('target_id', [1, *target]),
        ('target_label', [*target, 2]),
      ):
        own[name].int64_list.value.extend(ids)
      for name, value in (('source_padding', 0), ('target_padding', 0), ('target_weight', 1)):
        own[name].float_list.value.extend([value] * (n + 1))
      writer.write(example.SerializeToString())


def Prepare(folder: str, checkout: str) -> None:
  """Makes the data, and a project for each library, whose files differ in imports alone."""
  ported = pathlib.Path(folder, 'ciklo_project')
  ported.mkdir()
  shutil.copy(timing.FOLDER / 'own_experiments.txt', ported / 'own.py')
  (ported / 'tensorflow_text.py').touch()  # Lingvo's lm folder imports it, and these never use it.
  # In a process of its own, since importing TensorFlow sets variables that Lingvo would inherit.
  code = f'from benchmarks import own_tasks; own_tasks.WriteData({folder!r})'
  subprocess.run([sys.executable, '-c', code], cwd=timing.FOLDER.parent, check=True)
  port = [sys.executable, '-m', 'ciklo.tools.cli', 'port', '--write', f'--lingvo={checkout}']
  if subprocess.run([*port, str(ported)]).returncode not in (0, 2):  # Other experiments are left.
    sys.exit('ciklo port has failed.')
  for path in shutil.copytree(ported, pathlib.Path(folder, 'lingvo_project')).rglob('*.py'):
    path.write_text(re.sub(r'(?m)^(\s*(?:from|import)) ciklo', r'\1 lingvo', path.read_text()))


def Main() -> None:
  parser = argparse.ArgumentParser(description=__doc__)
  parser.add_argument('folder', metavar='DIR', help="where the peers' environments are kept")
  parser.add_argument('checkout', metavar='CHECKOUT', help="Lingvo's source, for its task folders")
  parser.add_argument('--rounds', type=int, default=3)
  parser.add_argument('--experiments', nargs='+', choices=_EXPERIMENTS, default=_EXPERIMENTS)
  args = parser.parse_args()
  lingvo = [install.Python(args.folder, 'lingvo'), '-m', 'lingvo.trainer', '--logtostderr']
  lingvo += ['--run_locally=cpu', '--mode=sync', '--job=controller,trainer_client']
  runs = collections.defaultdict(lambda: collections.defaultdict(list))
  with tempfile.TemporaryDirectory() as folder:
    Prepare(folder, args.checkout)
    measure = functools.partial(timing.Measure, seconds=_TIMED_SECONDS)

    def InLingvo(one_dnn: str, key: str) -> timing.Run:
      env = {'TF_ENABLE_ONEDNN_OPTS': one_dnn}
      return measure([*lingvo, key], cwd=f'{folder}/lingvo_project', env=env)

    trainer = [*timing.TRAINER, '--job=trainer']
    systems = {
      'Ciklo': lambda key: measure([*trainer, key], cwd=f'{folder}/ciklo_project'),
      'Lingvo with oneDNN': functools.partial(InLingvo, '1'),
      'Lingvo without': functools.partial(InLingvo, '0'),
    }
    for turn in range(args.rounds):
      for name in args.experiments:
        for system in list(systems)[:: -1 if turn % 2 else 1]:
          runs[name][system].append(run := systems[system](f'--model=own.{name}'))
          print(f'{name}, {system}: {run}', file=sys.stderr, flush=True)
  print(f'| Steps a second | {" | ".join(systems)} | Over the faster |\n' + '| --- ' * 5 + '|')
  for name, own in runs.items():
    if len({run.parameters for one in own.values() for run in one}) > 1:
      sys.exit(f'{name} has other numbers of parameters in the two.')
    rates = [[run.steps_per_second for run in own[system]] for system in systems]
    cells = [f'{statistics.median(x):.2f} ({min(x):.2f} to {max(x):.2f})' for x in rates]
    first, *others = map(statistics.median, rates)
    print(f'| `{name}` | {" | ".join(cells)} | {first / max(others):.2f} |')


if __name__ == '__main__':
  Main()
