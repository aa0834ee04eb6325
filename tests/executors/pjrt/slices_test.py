"""Checkpoints in slices: who writes and reads which, and what a lost host costs."""

import math
import signal

import numpy as np
import pytest
import tensorflow as tf

from ciklo.core.state import first_values
from ciklo.executors import driver
from ciklo.executors.base import bundle_writing
from ciklo.executors.base import bundles
from ciklo.executors.storage import checkpoints
from tests.support import hosts
from tests.support import meshes
from tests.support import runs
from tests.support import small
from tests.support import toys

WIDE = 'task.embed : True; task.width : 64; train.ema_decay : 0.9; task.keep_prob : 0.8; '
TABLE = 'toy/table/var'


def Driver(mesh, rows, overrides=''):
  return driver.Driver(toys.Experiment(f'{WIDE} input.batch_size : {rows}; {overrides}'), mesh=mesh)


def Noting(monkeypatch, cls):
  """Returns a list that gets the number of values in each read of a kind of lazy array."""
  sizes, read = [], cls.Read
  monkeypatch.setattr(cls, 'Read', lambda *args: (sizes.append((x := read(*args)).size), x)[1])
  return sizes


@pytest.fixture
def small_parts(monkeypatch):
  """Makes the toy's table of 128 kB a large variable."""
  monkeypatch.setattr(bundle_writing, 'PART_BYTES', 8000)
  monkeypatch.setattr(bundle_writing, 'Allowance', lambda: 40_000)


def test_any_mesh_and_engine_reads_slices_and_none_holds_a_weight_whole(
  tmp_path, monkeypatch, small_parts
):
  with Driver('fsdp=4,model=2', 2) as running:
    running.Train(3)
    values, prefix = running.Values(), running.Save(f'{tmp_path}/train')
    running.Train(3)
    later = running.Values()
  runs.AssertIdentical(runs.Checkpoint(tmp_path), values)
  sizes = [x.stat().st_size for x in tmp_path.glob('train/*.data-*')]
  assert (
    len(sizes) > 10
    and max(sizes) < 16_000
    and len(list(tmp_path.glob('train/*'))) == len(sizes) + 2
  )
  with Driver(None, 8) as running:
    running.Restore(prefix)
    runs.AssertIdentical(running.Values(), values)
  read = Noting(monkeypatch, bundles.Stored)
  with Driver('fsdp=8', 1) as running:
    running.Restore(prefix)
    runs.AssertIdentical(running.Values(), values)
    running.Train(3)
    runs.AssertClose(running.Values(), later, 1e-5)
  assert max(read) == values[TABLE].size // 8


def test_first_values_are_made_shard_by_shard(monkeypatch, small_parts):
  with Driver(None, 8) as running:
    wanted = running.Values()
  drawn = Noting(monkeypatch, first_values.Drawn)
  with Driver('fsdp=8', 1) as running:
    runs.AssertIdentical(running.Values(), wanted)
  assert max(drawn) == wanted[TABLE].size // 8


def test_a_save_waits_only_for_what_its_allowance_has_no_room_for(tmp_path, small_parts):
  with Driver('fsdp=8', 1) as running:
    running.Train(1)
    values, folder = running.Values(), checkpoints.Folder(str(tmp_path))
    finish = folder.Begin(1, running.engine.Store)
    waiting = sum(x.nbytes for x in values.values()) - sum(
      x.stat().st_size for x in tmp_path.glob('*.data-*')
    )
    assert 20_000 < waiting <= 40_000 and not folder.Steps()
    running.Train(3)
    runs.AssertIdentical(checkpoints.Read(finish()), values)


def test_a_type_that_tensorflow_cannot_slice_is_stored_whole(tmp_path, small_parts):
  experiment = toys.Experiment('task.width : 2048; task.dtype : float16; task.batch_norm : False')
  with driver.Driver(experiment, mesh='fsdp=2') as running:
    values, prefix = running.Values(), running.Save(f'{tmp_path}/train')
    running.Restore(prefix)
    runs.AssertIdentical(running.Values(), values)
  assert values['toy/proj/w/var'].dtype == np.float16
  runs.AssertIdentical(runs.Checkpoint(tmp_path), values)


def test_a_checkpoint_in_other_parts_replaces_all_of_the_old_one(tmp_path, small_parts):
  folder = checkpoints.Folder(str(tmp_path), max_to_keep=1)
  for step, size in [(1, 9000), (1, 5000), (2, 3000)]:
    prefix = folder.Save(step, {'x': np.arange(size, dtype=np.float32)})
    np.testing.assert_array_equal(tf.train.load_variable(prefix, 'x'), np.arange(size))
    assert len(list(tmp_path.glob('ckpt-*'))) == math.ceil(size / 2000) + 1


def test_the_flag_trains_and_side_jobs_and_export_follow_with_a_mesh_or_without(cli):
  experiment = meshes.Experiment(cli.folder, 'lm', 'fsdp=2,stage=2', 'task.body.stacked : True')
  experiment.task.train.Set(mesh=None, max_steps=4)
  (cli.folder / 'own.txt').write_text(experiment.params.ToText())
  flags, model = ['--model_params_file_override=own.txt'], {'model': experiment.key}
  output = cli.Train('', '--mesh=stage=2,fsdp=2', *flags, **model)
  assert 'on 4 CPU devices' in output and 'warning' not in output
  assert '8 micro-batches through 2 stages, each of which is idle for 11%' in output
  scores, origin = (
    runs.Scores(cli.logdir / 'eval_dev')[4],
    cli.logdir / 'eval_dev/origin-00000004.json',
  )
  before = origin.read_text()
  for more in (['--mesh=model=2'], []):
    cli.Train('input.batch_size : 16', '--job=evaler_once_dev', *more, *flags, **model)
    assert runs.Scores(cli.logdir / 'eval_dev')[4] == pytest.approx(scores, 1e-5)
    assert origin.read_text() == before
  assert 'prompt -> text' in cli.Tool('export', '--logdir=run', '--out=exported')


@pytest.mark.parametrize(
  'flags, part',
  [
    (['--mesh=fsdp=2,modle=2'], "Did you mean 'model'"),
    (['--mesh=fsdp=0'], 'sizes from 1'),
    (['--mesh=fsdp=2', '--feed=infeed'], 'clashes with --feed=infeed'),
    (['--mesh=fsdp=2', '--num_replicas=3'], 'The mesh fsdp=3 has'),
  ],
)
def test_a_wrong_flag_gets_one_message(cli, flags, part):
  runs.AssertOneMessage(cli.Train('', *flags, status=2), part)


_HOSTS = WIDE + 'train.save_interval_steps : 10; train.keep_best_checkpoint : True; '
_HOSTS += "train.early_stop.metric_history.jobname : 'eval_dev'; "
# Host 1 notes what it reads, and dies within a save if it is told to.
_WATCHED = """
import math, os, sys
from ciklo.core.state import lazy
from ciklo.executors.base import bundle_writing, bundles
from tests.support import toys
read, flush = bundles.Stored.Read, bundle_writing._Writer.Flush
def Read(self, box):
  if self.name == 'toy/table/var': print('read', math.prod(lazy.Sizes(box)), flush=True)
  return read(self, box)
def Flush(self):
  wrote = bool(self._waiting)
  flush(self)
  if wrote and "--task=1" in sys.argv and os.environ["DIE_AT"] in self._stem:
    os.kill(os.getpid(), 9)
bundles.Stored.Read, bundle_writing._Writer.Flush = Read, Flush
@toys.model_registry.RegisterSingleTaskModel
class Toy(toys.Toy): pass
"""


def Hosts(cli, mesh, overrides, die_at='never'):
  (cli.folder / 'watched.py').write_text(_WATCHED)
  options = {'model': 'watched.Toy', 'env': {'DIE_AT': die_at}}
  return hosts.Hosts(cli, _HOSTS + overrides, f'--mesh={mesh}', hosts.SOON, **options)


def test_a_host_that_dies_in_a_save_loses_that_save_and_each_resumes_from_its_own_half(cli):
  first, second = Hosts(cli, 'fsdp=4', 'input.batch_size : 2', 'train/ckpt-00000020')
  second.Wait(-signal.SIGKILL)
  assert 'host 1 (' in hosts.Error(first, 1)
  assert runs.Steps(cli.logdir / 'train') == [10]
  for output in hosts.Finish(Hosts(cli, 'fsdp=2,model=2', 'input.batch_size : 4')):
    assert sum(int(x[5:]) for x in output.splitlines() if x.startswith('read ')) == 500 * 64 // 2
  names = sorted(x.name for x in cli.logdir.glob('train/ckpt-*'))
  assert len(names) == 4 * 3 and names[-2] == 'ckpt-00000040.data-00001-of-00002'
  with Driver(None, 8) as running:
    running.Train(40)
    runs.AssertClose(runs.Checkpoint(cli.logdir), running.Values(), 1e-4)
  [best] = runs.Steps(cli.logdir / 'best')
  runs.AssertIdentical(
    runs.Checkpoint(cli.logdir, folder='best'), runs.Checkpoint(cli.logdir, best)
  )


@pytest.mark.slow
def test_hosts_of_one_replica_resume_bit_for_bit_past_a_slice_that_only_the_second_finds_damaged(
  cli,
):
  hosts.Finish(Hosts(cli, 'expert=2', ''))
  wanted, damaged = (
    runs.Checkpoint(cli.logdir),
    cli.logdir / 'train/ckpt-00000040.data-00001-of-00002',
  )
  damaged.write_bytes(damaged.read_bytes()[::-1])
  first, _ = hosts.Finish(Hosts(cli, 'expert=2', ''))
  assert 'ckpt-00000040 is damaged' in first and 'at step 30' in first
  runs.AssertIdentical(runs.Checkpoint(cli.logdir), wanted)


@pytest.mark.slow
def test_a_signal_to_either_host_saves_all_shards_and_the_run_goes_on_exactly(cli):
  calm, overrides = cli.folder / 'calm', 'train.max_steps : 100; task.pause : '
  hosts.Finish(hosts.Hosts(cli, f'{_HOSTS}{overrides}0', '--mesh=fsdp=2', logdir=calm))
  for victim in (0, 1):
    known = runs.Steps(cli.logdir / 'train')[-1:]
    both = Hosts(cli, 'fsdp=2', f'{overrides}0.5')
    both[0].Until(lambda known=known: runs.Steps(cli.logdir / 'train')[-1:] > known)
    both[victim].Signal()
    outputs = [host.Wait(75) for host in both]
    assert f'saved at step {runs.Steps(cli.logdir / "train")[-1]}' in outputs[0]
  hosts.Finish(Hosts(cli, 'fsdp=2', f'{overrides}0'))
  runs.AssertIdentical(runs.Checkpoint(cli.logdir), runs.Checkpoint(calm))


@pytest.mark.slow
def test_hosts_take_a_warm_start_and_pretrained_weights_in_shards(cli):
  old = cli.folder / 'old'
  cli.Train(WIDE, logdir=old)
  rules = (
    f"train.init_from_checkpoint_rules : {{'{old}': ([('(.*)', '%s')], [])}}; train.max_steps : 0"
  )
  for output in hosts.Finish(Hosts(cli, 'fsdp=2', rules)):
    assert f'read {500 * 64 // 2}\n' in output and f'read {500 * 64}\n' not in output
  runs.AssertIdentical(*(toys.Weights(runs.Checkpoint(x)) for x in (cli.logdir, old)))

  key, flags = 'lm.gpt2.DistilGpt2', [f'--data_dir={cli.folder}', '--job=trainer']
  overrides = small.SMALL[key](cli.folder) + '; task.body.stacked : True; train.max_steps : 0'
  one, two = cli.folder / 'one', cli.folder / 'two'
  cli.Train(overrides, *flags, model=key, logdir=one)
  hosts.Finish(hosts.Hosts(cli, overrides, '--mesh=fsdp=2', *flags, model=key, logdir=two))
  runs.AssertIdentical(runs.Checkpoint(two), runs.Checkpoint(one))


@pytest.mark.slow
@pytest.mark.parametrize('mesh, part', [('fsdp=3', '2 equal hosts'), ('data=3,model=2', 'fsdp=6')])
def test_a_mesh_that_the_hosts_cannot_share_is_refused_by_all(cli, mesh, part):
  for host in hosts.Hosts(cli, '', f'--mesh={mesh}'):
    assert part in hosts.Error(host, 2)
