import numpy as np
import pytest

from ciklo.core import errors
from ciklo.executors.storage import checkpoints
from ciklo.tools import checkpoint
from tests.support import runs


@pytest.fixture
def run(tmp_path):
  for step in (1, 2, 6):
    values = dict.fromkeys(
      ['w/var', 'w/var/Adam', 'w/var/ExponentialMovingAverage'], np.float32([step, 0])
    )
    values |= {'global_step': np.int64(step), 'same/var': np.float32([np.nan])}
    checkpoints.Folder(f'{tmp_path}/run/train').Save(step, values)
  (tmp_path / 'run/vocab').mkdir()
  (tmp_path / 'run/vocab/vocab.txt').write_text('a\n')
  return f'{tmp_path}/run'


def test_it_lists_steps_and_variables(run):
  assert [line.split()[0] for line in checkpoint.List(run).splitlines()] == ['step', '1', '2', '6']
  assert ['w/var', 'float32[2]', '1.414'] in map(
    str.split, checkpoint.List(f'{run}@2').splitlines()
  )


def test_it_shows_only_what_differs(run):
  assert checkpoint.Compare(run, f'{run}@6') == 'All 5 variables are identical.\n'
  lines = checkpoint.Compare(f'{run}@2', run).splitlines()
  assert ['w/var', '4', '0.6667'] in map(str.split, lines) and lines[
    -1
  ] == '4 of 5 variables differ.'


def test_an_average_is_of_the_weights_and_keeps_the_rest_of_the_latest(run, tmp_path):
  checkpoint.Average([run, f'{run}@1'], None, f'{tmp_path}/a')
  checkpoint.Average([run], 3, f'{tmp_path}/b')
  for name, mean in (('a', 3.5), ('b', 3)):
    values = runs.Checkpoint(tmp_path / name, 6)
    assert values['w/var'][0] == values['w/var/ExponentialMovingAverage'][0] == mean
    assert values['w/var/Adam'][0] == 6 and (tmp_path / name / 'vocab/vocab.txt').exists()
  other = checkpoints.Folder(f'{tmp_path}/other').Save(1, {'w/var': np.float32([1])})
  for arguments, message in [
    (([run, other], None, f'{tmp_path}/c'), 'different models'),
    (([run], 4, f'{tmp_path}/c'), 'has 3'),
    (([run], 2, run), 'exists already'),
  ]:
    with pytest.raises(errors.UserError, match=message):
      checkpoint.Average(*arguments)
