"""Frozen weights are stored once a run, and every reader of a checkpoint gets them."""

import logging
import shutil

import numpy as np
import pytest
import tensorflow as tf

from ciklo.core import base_model
from ciklo.core import errors
from ciklo.core import py_utils
from ciklo.executors import driver
from ciklo.executors.base import bundles
from ciklo.executors.session import state
from ciklo.executors.storage import checkpoints
from ciklo.executors.storage import frozen
from ciklo.executors.storage import outdated
from ciklo.tools import checkpoint
from tests.support import hosts
from tests.support import jobs
from tests.support import runs
from tests.support import samples
from tests.support import toys

MODEL = 'task.embed : True; task.width : 64; task.keep_prob : 0.8; '
LORA = MODEL + 'train.lora.rank : 2; train.ema_decay : 0.9; train.keep_best_checkpoint : True; '
LORA += "train.lora.pattern : 'proj/w'; train.save_interval_steps : 10; "
TABLE, TABLE_BYTES = 'toy/table/var', 4 * 500 * 64


def Newest(folder):
  return checkpoints.Read(checkpoints.Locate(str(folder)))


def Stamps(folder):
  return {path.name: path.stat().st_mtime_ns for path in folder.iterdir()}


def Format(run):
  return int((run / 'control/format_version.txt').read_text())


@pytest.fixture(scope='module')
def finished(tmp_path_factory):
  folder = tmp_path_factory.mktemp('finished')
  jobs.Run(folder, LORA)
  return folder


@pytest.fixture
def run(finished, tmp_path):
  return shutil.copytree(finished, tmp_path / 'moved')


def test_checkpoints_hold_what_changes_and_read_as_the_whole_state(finished):
  assert Format(finished) == 2 and len(list(finished.rglob('frozen-*.index'))) == 1
  assert sum(x.stat().st_size for x in finished.rglob('ckpt-*')) < TABLE_BYTES
  assert not any(name.startswith(TABLE) for name in runs.Checkpoint(finished))
  runs.AssertIdentical(Newest(finished), toys.Trained(40, LORA))
  [best] = runs.Steps(finished / 'best')
  runs.AssertIdentical(
    Newest(finished / 'best'), checkpoints.Read(checkpoints.OfRun(str(finished), best))
  )


def test_a_moved_run_resumes_bit_for_bit_and_writes_them_no_more(finished, run, caplog):
  for path in run.glob('train/ckpt-000000[34]0*'):
    path.unlink()
  before = Stamps(run / 'frozen')
  with caplog.at_level(logging.INFO, 'ciklo'):
    jobs.Run(run, LORA, 'trainer')
  runs.AssertIdentical(runs.Checkpoint(run), runs.Checkpoint(finished))
  assert Stamps(run / 'frozen') == before
  # One adapter; the table, two matrices, and the vectors of batch norm and the softmax.
  shares = f'({2 * (3 + 64):,} trained, {(500 + 3 + 3 + 2) * 64 + 3:,} frozen)'
  assert shares in caplog.text and shares in (run / 'control/model_analysis.txt').read_text()


def test_a_kill_after_any_change_leaves_only_whole_checkpoints(finished, tmp_path, monkeypatch):
  run, states = tmp_path / 'run', []

  def Copying(change):
    def Run(*args, **kwargs):
      change(*args, **kwargs)
      if (run / 'frozen').exists():
        states.append(shutil.copytree(run, tmp_path / str(len(states))))

    return Run

  with monkeypatch.context() as patch:
    patch.setattr(tf.raw_ops, 'SaveV2', Copying(tf.raw_ops.SaveV2))
    patch.setattr(tf.io.gfile, 'rename', Copying(tf.io.gfile.rename))
    jobs.Run(run, LORA + 'train.max_steps : 10; train.async_checkpointing : False', 'trainer')
  wanted = checkpoints.Read(checkpoints.OfRun(str(finished), 10))
  assert runs.Steps(states[-1] / 'train')
  for one in (x for x in states if runs.Steps(x / 'train')):
    runs.AssertIdentical(Newest(one), wanted)
  assert list(states[0].glob('frozen/*.tmp-*'))
  shutil.rmtree(states[0] / 'control')  # Its claim is that of this process, which lives.
  jobs.Run(states[0], LORA + 'train.max_steps : 10', 'trainer')
  assert Stamps(states[0] / 'frozen').keys() == Stamps(finished / 'frozen').keys()


def test_a_side_job_reads_them_once_and_its_best_checkpoint_names_them(finished, run, monkeypatch):
  for name in ('eval_dev', 'best'):
    shutil.rmtree(run / name)
  names, read = [], bundles.Stored.Read
  monkeypatch.setattr(bundles.Stored, 'Read', lambda x, box: names.append(x.name) or read(x, box))
  jobs.Run(run, LORA, 'evaler_dev')
  assert names.count(TABLE) == 1
  assert runs.Scores(run / 'eval_dev') == runs.Scores(finished / 'eval_dev')
  runs.AssertIdentical(*(runs.Checkpoint(x, folder='best') for x in (run, finished)))


def test_files_that_are_missing_or_of_other_weights_are_named(run):
  [index], [data] = run.glob('frozen/*.index'), run.glob('frozen/*.data-*')
  data.write_bytes(data.read_bytes()[::-1])
  with pytest.raises(errors.UserError, match=f'{index.stem} is damaged.*frozen weights of .*40'):
    jobs.Run(run, LORA, 'trainer')
  shutil.copy(run / 'train/ckpt-00000010.index', index)
  with pytest.raises(errors.UserError, match=f'{index} is damaged or of others'):
    Newest(run)
  index.unlink()
  with pytest.raises(errors.UserError, match=f'{index} is missing'):
    Newest(run)


def test_other_frozen_weights_get_a_file_and_the_old_goes_with_its_last_checkpoint(tmp_path):
  common = MODEL + 'train.lora.rank : 2; train.save_interval_steps : 1; train.save_max_to_keep : 1;'
  jobs.Run(tmp_path, f"{common} train.lora.also_train : 'table'; train.max_steps : 1", 'trainer')
  first, old = Newest(tmp_path), Stamps(tmp_path / 'frozen')
  shutil.copytree(tmp_path / 'train', tmp_path / 'best')
  outdated.Move(str(tmp_path), 'best', [1], 'is in a test')
  jobs.Run(tmp_path, f'{common} train.max_steps : 2', 'trainer')
  runs.AssertIdentical(Newest(tmp_path / 'outdated/1/best'), first)
  shutil.rmtree(tmp_path / 'outdated')
  jobs.Run(tmp_path, f'{common} train.max_steps : 3', 'trainer')
  assert not old.keys() & Stamps(tmp_path / 'frozen').keys()
  np.testing.assert_array_equal(Newest(tmp_path)[TABLE], first[TABLE])


def test_a_run_without_adapters_cannot_resume_but_starts_from_them_in_format_1(run, tmp_path):
  with pytest.raises(errors.UserError, match='does not fit the model'):
    jobs.Run(run, MODEL, 'trainer')
  rules = f"train.init_from_checkpoint_rules : {{'{run}': ([('(.*)', '%s')], [])}}"
  jobs.Run(
    new := tmp_path / 'new', f'{MODEL} {rules}; task.random_seed : 7', 'trainer', max_steps=0
  )
  np.testing.assert_array_equal(runs.Checkpoint(new)[TABLE], Newest(run)[TABLE])
  assert Format(new) == 1 and not (new / 'frozen').exists()


def test_an_average_has_a_copy_of_its_own(run, tmp_path):
  a, b = (checkpoints.Read(checkpoints.OfRun(str(run), step)) for step in (30, 40))
  assert checkpoint.List(str(run)).splitlines()[-1].startswith('frozen ')
  checkpoint.Average([str(run)], 2, str(out := tmp_path / 'mean'))
  shutil.rmtree(run)
  means = {name: (a[name] + x) / 2 for name, x in toys.Weights(b).items()}
  runs.AssertClose(means, Newest(out), 1e-6)
  assert TABLE in means and TABLE not in runs.Checkpoint(out) and Format(out) == 2


def test_a_driver_saves_them_beside_its_checkpoints_and_follows_a_load(tmp_path, monkeypatch):
  monkeypatch.setattr(state, '_GROUP_BYTES', 500)
  with toys.Driver(LORA) as running:
    running.Save(str(tmp_path))
    running.Load({TABLE: np.ones([500, 64], np.float32)})
    runs.AssertIdentical(checkpoints.Read(running.Save(str(tmp_path))), running.Values())
    with pytest.raises(errors.UserError, match=f'{TABLE} is frozen'):
      running.trainer.task.vars.table.assign(np.zeros([500, 64], np.float32))
  assert len(frozen.In(str(tmp_path))) == 1


class Unwatched(toys.Tagger):
  ProcessFPropResults = base_model.BaseTask.ProcessFPropResults


class Decaying(Unwatched):
  def ComputePredictions(self, theta, batch):
    py_utils.UpdateState(self.vars.table, 0.9 * theta.table)
    return super().ComputePredictions(theta, batch)


@pytest.mark.parametrize(
  'cls, width, once',
  [
    (Unwatched, 600, True),
    (Unwatched, 8, False),
    (toys.Tagger, 600, False),
    (Decaying, 600, False),
  ],
)
def test_large_weights_that_no_learner_has_count_unless_they_may_change(cls, width, once):
  experiment = toys.Experiment(f'task.embed : True; task.width : {width}')
  experiment.task.train.bprop_variable_exclusion = 'table'
  experiment.task.cls = cls
  with driver.Driver(experiment) as running:
    assert running.trainer.frozen == [TABLE] * once


def test_a_run_of_whole_checkpoints_goes_on_in_small_ones_on_an_object_store(tmp_path):
  run, overrides = f'ram://{tmp_path.name}/run', 'task.embed : True; task.width : 600'
  experiment = toys.Experiment(overrides, bprop_variable_exclusion='table', max_steps=1)
  jobs.Run(run, experiment, 'trainer')
  experiment.task.Set(cls=Unwatched).train.max_steps = 2
  jobs.Run(run, experiment, 'trainer')
  assert [TABLE in bundles.Open(checkpoints.OfRun(run, step)) for step in (1, 2)] == [True, False]
  runs.AssertIdentical(Newest(run), toys.Trained(2, overrides, bprop_variable_exclusion='table'))


@pytest.mark.slow
def test_each_host_writes_its_slices_and_any_mesh_and_engine_goes_on_with_them(cli):
  hosts.Finish(hosts.Hosts(cli, LORA + 'train.max_steps : 10', '--mesh=fsdp=2'))
  sizes = [x.stat().st_size for x in cli.logdir.glob('frozen/*.data-*')]
  assert len(sizes) == 2 and max(sizes) < 0.6 * TABLE_BYTES
  before = Stamps(cli.logdir / 'frozen')
  cli.Train(LORA + 'train.max_steps : 20; input.batch_size : 4', '--mesh=fsdp=4', '--job=trainer')
  overrides = LORA + 'train.max_steps : 30; input.batch_size : 16'
  cli.Train(overrides, '--engine=session', '--job=trainer')
  assert Stamps(cli.logdir / 'frozen') == before
  runs.AssertClose(toys.Weights(Newest(cli.logdir)), toys.Trained(30, overrides), 1e-3)


@pytest.mark.slow
def test_a_moved_run_resumes_and_exports_without_its_pretrained_model(cli):
  (model := cli.folder / 'model').mkdir()
  overrides = f'{samples.WriteGpt2(model)}; train.lora.rank : 2; train.save_interval_steps : 2; '
  shutil.move(model / 'input.txt', cli.folder)
  command = overrides + 'train.max_steps : 4', '--job=trainer', '--loop_form=graph'
  cli.Train(*command, model='lm.gpt2.DistilGpt2')
  wanted, moved = Newest(cli.logdir), cli.logdir.rename(cli.folder / 'moved')
  for path in moved.glob('train/ckpt-00000004*'):
    path.unlink()
  shutil.rmtree(model)
  assert 'at step 2' in cli.Train(*command, model='lm.gpt2.DistilGpt2', logdir=moved)
  runs.AssertIdentical(Newest(moved), wanted)
  cli.Tool('export', '--logdir=moved', '--out=exported', '--format=safetensors')
  assert list(cli.folder.glob('exported/*.safetensors'))
