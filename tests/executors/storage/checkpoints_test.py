import threading
import uuid

import numpy as np
import pytest
import tensorflow as tf

from ciklo.core import errors
from ciklo.executors import monitor
from ciklo.executors import runtime
from ciklo.executors.jobs import context
from ciklo.executors.jobs import launch
from ciklo.executors.jobs import roles
from ciklo.executors.storage import checkpoints
from ciklo.executors.storage import claim
from ciklo.executors.storage import logdir
from ciklo.executors.storage import saver
from ciklo.executors.storage import scores
from tests.support import runs
from tests.support import toys


def RunRole(path, role, overrides):
  def Device(*unused):
    return toys.local.Open('cpu')

  options = runtime.Options(toys.loop_form.LoopForm.GRAPH)
  parts = toys.Experiment(overrides), logdir.LogDir(path), roles.Parse(role), options, Device, 1
  launch.Jobs(context.Context(*parts))[role](monitor.Monitor())


def test_a_run_resumes_and_is_decoded_on_a_file_system_that_is_no_disk(tmp_path, monkeypatch):
  rename, path = tf.io.gfile.rename, f'ram://{uuid.uuid4().hex}/run'

  def RenameFile(source, *args, **kwargs):
    assert not tf.io.gfile.isdir(source)
    rename(source, *args, **kwargs)

  monkeypatch.setattr(tf.io.gfile, 'rename', RenameFile)
  monkeypatch.chdir(tmp_path)
  for steps in (15, 40):
    RunRole(path, 'trainer', f'task.summaries : True; train.max_steps : {steps}')
  RunRole(path, 'decoder_dev', '')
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


def test_a_silent_claim_from_another_machine_lapses(tmp_path, monkeypatch):
  monkeypatch.setattr(claim, 'SILENCE_SECONDS', 0.3)
  stale = tmp_path / f'trainer-{"0" * 32}.claim'
  stale.write_text('{"machine": "elsewhere", "pid": 1, "held": true, "beat": 9}')
  with claim.Claim(str(tmp_path)):
    assert not stale.exists()


def test_a_trainer_whose_claim_was_taken_may_not_save(tmp_path):
  with claim.Claim(str(tmp_path)) as own, pytest.raises(errors.CikloError, match='taken it over'):
    next(tmp_path.glob('*.claim')).unlink()
    own.Check()
