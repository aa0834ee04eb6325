"""`ciklo checkpoint`: lists, compares and averages checkpoints, without their model."""

from collections.abc import Sequence
import logging
import time

import numpy as np
import tensorflow as tf

from ciklo.core.base import errors
from ciklo.core.base import files
from ciklo.core.data import fingerprint
from ciklo.core.state import variables
from ciklo.core.task import pretrained
from ciklo.core.text import tokenizer
from ciklo.core.training import averaging
from ciklo.executors.base import bundles
from ciklo.executors.storage import checkpoints
from ciklo.executors.storage import frozen
from ciklo.executors.storage import logdir
from ciklo.executors.storage import provenance

log = logging.getLogger('ciklo')


def Locate(name: str) -> str:
  """Returns the prefix of `RUN@STEP`, `RUN@best`, a prefix, or the newest of a folder or run."""
  run, _, step = name.rpartition('@')
  if run and (step == 'best' or step.isdigit()) and not tf.io.gfile.exists(name):
    return checkpoints.OfRun(run.rstrip('/'), step.lstrip('0') or '0')
  return checkpoints.Locate(name)


def List(name: str) -> str:
  """Returns a table of a folder's checkpoints, or of one checkpoint's variables."""
  if not tf.io.gfile.isdir(name):
    values = checkpoints.Read(Locate(name))
    rows = [
      [k, _Kind(x), f'{_Rms(x):.4g}' if _IsFloat(x) and x.ndim else str(x) * (not x.ndim)]
      for k, x in _Arrays(values)
    ]
    return _Table([['variable', 'type', 'value, or root mean square'], *rows])
  rows, path = [], name.rstrip('/')
  for folder in map(checkpoints.Folder, (path, f'{path}/train', f'{path}/best')):
    rows += [[f'{step:,}', *_Files(folder.Prefix(step))] for step in folder.Steps()]
  if not rows:
    raise errors.UserError(f'there is no checkpoint at {name}.')
  rows += [
    ['frozen', *_Files(x)] for own in (path, f'{path}/{frozen.FOLDER}') for x in frozen.In(own)
  ]
  return _Table([['step', 'written', 'size', 'checkpoint'], *rows])


def _Files(prefix: str) -> list[str]:
  stats = [tf.io.gfile.stat(x) for x in tf.io.gfile.glob(f'{prefix}.[di]*')]
  written = time.strftime('%Y-%m-%d %H:%M:%S', time.localtime(stats[0].mtime_nsec / 1e9))
  return [written, f'{sum(x.length for x in stats) / 1e6:,.2f} MB', prefix]


def Compare(a: str, b: str) -> str:
  """Returns a table of the variables that differ."""
  first, second = (dict(_Arrays(checkpoints.Read(Locate(name)))) for name in (a, b))
  rows, names = [], sorted(first.keys() | second.keys())
  for name in names:
    x, y = first.get(name), second.get(name)
    if x is None or y is None:
      rows.append([name, f'only in {"A" if y is None else "B"}', ''])
    elif _Kind(x) != _Kind(y):
      rows.append([name, f'{_Kind(x)} in A, {_Kind(y)} in B', ''])
    elif x.dtype.kind in 'OS':
      rows += [[name, 'other text', '']] * (x.tolist() != y.tolist())
    elif x.tobytes() != y.tobytes():
      gap = x.astype(np.float64) - y.astype(np.float64)
      rows.append(
        [name, f'{np.abs(gap).max():.4g}', f'{_Rms(gap) / max(_Rms(x), _Rms(y), 1e-300):.4g}']
      )
  if not rows:
    return f'All {len(names):,} variables are identical.\n'
  table = _Table([['variable', 'largest difference', 'relative'], *rows])
  return f'{table}{len(rows):,} of {len(names):,} variables differ.\n'


def Average(names: Sequence[str], last: int | None, out: str) -> str:
  """Makes `out` a log directory with the mean of the layers' variables, and returns its prefix.

  The step, the optimizer's state, the params and the vocabulary are those of the latest checkpoint.
  Frozen weights that all share are copied.
  """
  prefixes = list(map(Locate, names))
  if last:
    folder = checkpoints.Folder(prefixes[0].rpartition('/')[0])
    if len(names) > 1 or len(folder.Steps()) < last:
      raise errors.UserError(
        f'--last={last} needs one run with as many checkpoints; {folder.path} has '
        f'{len(folder.Steps())}.'
      )
    prefixes = list(map(folder.Prefix, folder.Steps()[-last:]))
  if len(prefixes) < 2:
    raise errors.UserError('an average needs two checkpoints or more: name them, or give --last=N.')
  if files.List(out):
    raise errors.UserError(f'{out} exists already. An average needs a new or empty folder.')
  prefixes.sort(
    key=lambda x: checkpoints.Read(x, [variables.GLOBAL_STEP]).get(variables.GLOBAL_STEP, 0)
  )
  for prefix in prefixes[:-1]:
    _CheckKin(prefix, prefixes[-1])
  shared = list(map(frozen.Of, prefixes))
  alike = len({x and x.rpartition('/')[2] for x in shared}) == 1

  def Read(prefix: str) -> list[tuple[str, np.ndarray]]:
    return _Arrays(checkpoints.Loaded((bundles.Open if alike else checkpoints.Open)(prefix)))

  latest = dict(Read(prefixes[-1]))
  sums = {name: x.astype(np.float64) for name, x in latest.items() if _IsAveraged(name, x)}
  for prefix in prefixes[:-1]:
    own = {name: x for name, x in Read(prefix) if _IsAveraged(name, x)}
    for name in sorted(own.keys() | sums.keys()):
      if name not in own or name not in sums or own[name].shape != sums[name].shape:
        raise errors.UserError(f'{prefix} and {prefixes[-1]} are of different models: see {name}.')
      sums[name] += own[name]
  means = {name: (x / len(prefixes)).astype(latest[name].dtype) for name, x in sums.items()}
  run = checkpoints.RunOf(prefixes[-1])
  kept = [f'control/{name}' for name in ('format_version.txt', 'model.txt', 'params.txt')]
  kept.append(pretrained.FILE)
  for name in kept + [
    f'{tokenizer.FOLDER}/{x}' for x in files.ListDeep(f'{run}/{tokenizer.FOLDER}')
  ]:
    if tf.io.gfile.exists(f'{run}/{name}'):
      files.Publish(f'{out}/{name}', files.ReadBytes(f'{run}/{name}', 1 << 30))
  if alike and shared[-1]:
    frozen.Copy(shared[-1], out)
    logdir.LogDir(out).AllowFrozenWeights()
  return checkpoints.Folder(f'{out}/train').Save(
    int(latest.get(variables.GLOBAL_STEP, 0)), latest | means
  )


def _CheckKin(a: str, b: str) -> None:
  """Refuses checkpoints whose ids mean other text, and names what else they differ in."""
  ours, theirs, runs = provenance.Read(a), provenance.Read(b), list(map(checkpoints.RunOf, (a, b)))
  if provenance.OtherVocabulary(ours, theirs) or provenance.FoldersDiffer(
    *(f'{run}/{tokenizer.FOLDER}' for run in runs)
  ):
    raise errors.UserError(f'{a} and {b} have different vocabularies, so their mean is no model.')
  if any(fingerprint.Differ(ours[x], theirs.get(x)) for x in ours):
    log.warning('%s and %s were trained on different examples.', a, b)
  first, second = (files.ReadIfPresent(f'{run}/control/params.txt') for run in runs)
  if first and second and (diff := logdir.ShortDiff(first, second, logdir.MODEL_KEYS)):
    log.warning('%s (>) and %s (<) differ in their models or seeds:\n%s', a, b, diff)


def _Arrays(values: checkpoints.Values) -> list[tuple[str, np.ndarray]]:
  return [(name, np.asarray(values[name])) for name in sorted(values)]


def _IsFloat(x: np.ndarray) -> bool:
  return tf.as_dtype(x.dtype).is_floating


def _IsAveraged(name: str, x: np.ndarray) -> bool:
  name = name.removesuffix(averaging.SUFFIX)
  return _IsFloat(x) and name.endswith('/var') and '/var/' not in name


def _Kind(x: np.ndarray) -> str:
  return f'{x.dtype}{list(x.shape)}'


def _Rms(x: np.ndarray) -> float:
  return float(np.sqrt(np.sum(np.square(x.astype(np.float64))) / max(x.size, 1)))


def _Table(rows: list[list[str]]) -> str:
  widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
  return ''.join('  '.join(map(str.ljust, row, widths)).rstrip() + '\n' for row in rows)
