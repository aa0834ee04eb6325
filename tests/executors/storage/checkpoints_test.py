import threading
import uuid

import hypothesis
from hypothesis import strategies as st
import numpy as np
import pytest
import tensorflow as tf

from ciklo.core import errors
from ciklo.executors.base import bundles
from ciklo.executors.base import monitor
from ciklo.executors.storage import checkpoints
from ciklo.executors.storage import logdir
from ciklo.executors.storage import saver
from ciklo.executors.storage import scores
from tests.support import jobs
from tests.support import runs
from tests.support import toys


def test_a_run_resumes_and_is_decoded_on_a_file_system_that_is_no_disk(tmp_path, monkeypatch):
  rename, path = tf.io.gfile.rename, f'ram://{uuid.uuid4().hex}/run'

  def RenameFile(source, *args, **kwargs):
    assert not tf.io.gfile.isdir(source)
    rename(source, *args, **kwargs)

  monkeypatch.setattr(tf.io.gfile, 'rename', RenameFile)
  monkeypatch.chdir(tmp_path)
  for steps in (15, 40):
    jobs.Run(path, f'task.summaries : True; train.max_steps : {steps}', 'trainer')
  jobs.Run(path, '', 'decoder_dev')
  runs.AssertIdentical(checkpoints.Read(checkpoints.Locate(path)), toys.Trained(40))
  assert scores.ScoreFolder(f'{path}/decoder_dev').Steps() == [15, 40]
  assert not list(tmp_path.iterdir())


def test_training_goes_on_during_a_write_and_does_not_leak_into_it(tmp_path):
  trained_on = threading.Event()
  with toys.Driver(form='xla') as running:
    running.Train(5)
    expected, state = running.Values(), running.runtime.state
    snapshot = state.Snapshot

    def LateSnapshot():
      collect = snapshot()
      return lambda: trained_on.wait() and collect()

    state.Snapshot = LateSnapshot
    folder = checkpoints.Folder(str(tmp_path))
    writer = saver.Saver(folder, state, monitor.Monitor(), lambda: None)
    writer.Save(5, wait=False)
    running.Train(5)
    trained_on.set()
    writer.Wait()
  runs.AssertIdentical(checkpoints.Read(folder.Prefix(5)), expected)


def test_only_listed_checkpoints_expire_and_tensorflow_finds_the_newest(tmp_path):
  folder = checkpoints.Folder(str(tmp_path), max_to_keep=2)
  (tmp_path / 'ckpt-00000001.index').write_text("someone else's")
  for step in range(2, 7):
    folder.Save(step, {'x': np.float32(step)})
  assert folder.Steps() == [1, 5, 6]
  assert tf.train.load_variable(tf.train.latest_checkpoint(tmp_path), 'x') == 6


def test_older_checkpoints_are_kept_some_hours_apart(tmp_path, monkeypatch):
  folder = checkpoints.Folder(str(tmp_path), max_to_keep=1, keep_every_hours=1)
  for step in range(9):
    monkeypatch.setattr(checkpoints.time, 'time', lambda step=step: 1e9 + 1300 * step)
    folder.Save(step, {'x': np.float32(step)})
  assert folder.Steps() == [3, 6, 8]


@pytest.fixture(scope='module')
def saved(tmp_path_factory):
  folder = tmp_path_factory.mktemp('saved')
  prefix = checkpoints.Folder(str(folder)).Save(1, {'a': np.arange(5.0), 'b': np.int64(3)})
  return prefix, {path: path.read_bytes() for path in sorted(folder.glob('ckpt-*'))}


@hypothesis.given(st.integers(0, 1), st.integers(0, 999), st.sampled_from(['cut', 'flip', 'zero']))
def test_whatever_spoils_a_file_is_proven_damage_or_harmless(saved, which, place, harm):
  prefix, contents = saved
  path, data = list(contents.items())[which]
  at = place % len(data)
  ends = {'flip': bytes([data[at] ^ 1]) + data[at + 1 :], 'zero': bytes(len(data) - at), 'cut': b''}
  path.write_bytes(data[:at] + ends[harm])
  try:
    runs.AssertIdentical(checkpoints.Read(prefix), {'a': np.arange(5.0), 'b': np.int64(3)})
  except checkpoints.DamagedError as error:
    assert prefix in str(error)
  finally:
    path.write_bytes(data)


@pytest.mark.parametrize('suffix', ['index', 'data-00000-of-00001'])
def test_a_checkpoint_that_cannot_be_opened_is_not_passed_over(tmp_path, suffix):
  jobs.Run(tmp_path, 'train.save_interval_steps : 10; train.max_steps : 20', 'trainer')
  path = tmp_path / f'train/ckpt-00000020.{suffix}'
  path.rename(tmp_path / 'aside')
  path.symlink_to(path)  # Unlike a missing permission, this stops the root user too.
  with pytest.raises(errors.CikloError, match=r'cannot read .*ckpt-00000020') as caught:
    jobs.Run(tmp_path, '', 'trainer')
  assert caught.value.status == 1 and runs.Steps(tmp_path / 'train') == [10, 20]


@pytest.mark.parametrize(
  'error',
  [
    tf.errors.DeadlineExceededError(None, None, 'timed out'),
    tf.errors.DataLossError(None, None, 'Unable to read file. Perhaps the file is corrupt'),
    IndexError('Read less bytes than requested'),
  ],
)
def test_a_read_that_fails_once_proves_no_damage(saved, monkeypatch, error):
  reader = bundles._Reader

  def Fail(prefix):
    monkeypatch.setattr(bundles, '_Reader', reader)
    raise error

  monkeypatch.setattr(bundles, '_Reader', Fail)
  with pytest.raises(errors.CikloError, match='Nothing shows it to be damaged'):
    checkpoints.Read(saved[0])


@pytest.mark.parametrize('name', ['a\\b', 'a[1]', 'a*', 'gr\udcfc'])
def test_a_path_under_which_no_checkpoint_could_be_read_is_refused_at_once(tmp_path, name):
  with pytest.raises(errors.UserError, match='cannot read checkpoints under'):
    logdir.LogDir(f'{tmp_path}/{name}')
