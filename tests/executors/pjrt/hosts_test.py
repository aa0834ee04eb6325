"""Two hosts, as processes on loopback."""

import signal
import socket

import numpy as np
import pytest

from tests.support import chaos
from tests.support import commands
from tests.support import runs
from tests.support import small
from tests.support.hosts import SOON
from tests.support.hosts import Error
from tests.support.hosts import Finish
from tests.support.hosts import Hosts

NOISY = 'task.keep_prob : 0.8; train.ema_decay : 0.9; train.save_interval_steps : 10;'
LONG = NOISY + 'train.max_steps : 200;'
SLOWLY = LONG + 'task.pause : 0.3'


@pytest.fixture(scope='module')
def calm(tmp_path_factory):
  with commands.Commands(tmp_path_factory.mktemp('calm')) as cli:
    first, second = Finish(Hosts(cli, LONG))
    assert 'global batch 16, on 2 CPU devices of 2 hosts' in first and 'loss' not in second
    return cli.logdir


def test_two_hosts_equal_one_and_count_each_example_once(cli, calm):
  cli.Train(LONG + "datasets['Train'].batch_size : 16")
  runs.AssertClose(runs.Checkpoint(cli.logdir), runs.Checkpoint(calm), 1e-3)
  ours, theirs = (runs.Scores(x / 'eval_dev')[200] for x in (calm, cli.logdir))
  runs.AssertClose(theirs, ours, 1e-3, ignore=['square', 'mean_id'])
  assert ours['total_samples'] == 10
  assert [x['id'] for x in runs.Records(calm / 'decoder_dev', 200)] == list(range(10))
  assert len(list(calm.glob('train/events.*'))) == 1


@pytest.mark.slow
def test_a_run_resumes_on_another_number_of_hosts(cli, calm):
  cli.Train(LONG + 'train.max_steps : 23', '--engine=pjrt', '--num_replicas=2')
  Finish(Hosts(cli, LONG))
  runs.AssertClose(runs.Checkpoint(cli.logdir), runs.Checkpoint(calm), 1e-3)


@pytest.mark.slow
def test_each_host_reads_only_its_own_rows(cli):
  (cli.folder / 'noting.py').write_text(
    'import sys\nfrom tests.support import toys\nread = toys.Sequences.ReadExamples\n'
    'def Read(self, indices):\n'
    "  if self.params.size == 999: print('read', *indices, file=sys.stderr, flush=True)\n"
    '  return read(self, indices)\n'
    'toys.Sequences.ReadExamples = Read\n'
    '@toys.model_registry.RegisterSingleTaskModel\nclass Toy(toys.Toy): pass\n'
  )
  overrides = "input.shuffle : False; datasets['Train'].size : 999; train.max_steps : 10"
  for task, output in enumerate(Finish(Hosts(cli, overrides, model='noting.Toy'))):
    lines = [x.split()[1:] for x in output.splitlines() if x.startswith('read ')]
    # The shorter reads are looks at the data, such as that for its fingerprint.
    rows = np.array([row for line in lines if len(line) == 80 for row in line], int)
    assert rows.size and set(rows // 8 % 2) == {task}


@pytest.mark.slow
def test_signals_and_deaths_end_all_and_the_same_commands_go_on_exactly(cli, calm):
  def Begun():
    hosts = Hosts(cli, SLOWLY, SOON)
    known = runs.Steps(cli.logdir / 'train')[-1:]
    hosts[0].Until(lambda: runs.Steps(cli.logdir / 'train')[-1:] > known)
    return hosts

  for victim in (0, 1):
    hosts = Begun()
    hosts[victim].Signal()
    outputs = [host.Wait(75) for host in hosts]
    assert all(f'saved at step {runs.Steps(cli.logdir / "train")[-1]}' in x for x in outputs)
    hosts = Begun()
    hosts[victim].Signal(signal.SIGKILL)
    assert Error(hosts[1 - victim], 1).startswith(f'host {victim} (')
  hosts = Begun()
  hosts[1].Signal(signal.SIGSTOP)
  assert 'host 1 (' in (error := Error(hosts[0], 1)) and 'silent for 4 s' in error
  hosts[1].Signal(signal.SIGKILL)
  Finish(Hosts(cli, LONG))
  chaos.AssertSameRun(cli.logdir, calm)


@pytest.mark.parametrize('task', [0, 1])
def test_a_host_that_never_comes_is_named(cli, task):
  [host] = Hosts(cli, '', '--worker_timeout_seconds=1', tasks=[task])
  assert (error := Error(host, 1)).startswith(f'host {1 - task} ') and 'did not come' in error


def test_other_params_end_all_with_the_difference(cli):
  for host in Hosts(cli, ['', 'task.width : 9']):
    assert 'host 1 (' in (error := Error(host, 2)) and '+ task.width : 9' in error
  assert not cli.logdir.exists()


def test_two_hosts_of_one_number_are_refused(cli):
  for host in Hosts(cli, '', tasks=[0, 1, 1], size=3):
    assert 'two hosts have --task=1' in Error(host, 2)


@pytest.mark.slow
def test_a_failure_of_one_hosts_input_is_told_by_all(cli):
  overrides = "input.shuffle : False; datasets['Train'].size : 999; input.fail_at : 330"
  first, second = (host.Wait(None) for host in Hosts(cli, overrides))
  assert 'error: host 1 (' in first and all('330 is unreadable' in x for x in (first, second))


def test_a_port_that_is_taken_is_refused(cli):
  with socket.create_server(('127.0.0.1', 0)) as taken:
    flags = f'--coordinator=127.0.0.1:{taken.getsockname()[1]}', '--num_hosts=2', '--task=0'
    assert 'cannot listen' in Error(cli.Start('', *flags), 2)


@pytest.mark.slow
def test_slurm_tells_the_hosts_their_places(cli, calm):
  [address] = commands.FreeAddresses(1)
  job = {'SLURM_JOB_ID': '1', 'SLURM_STEP_NODELIST': '127.0.0.1', 'SLURM_NTASKS': '2'}
  job |= {'JAX_COORDINATOR_PORT': address.partition(':')[2], 'SLURM_LOCALID': '0'}
  job |= {'JAX_COORDINATOR_BIND_ADDRESS': address}
  Finish([cli.Start(LONG, '--coordinator=auto', env=job | {'SLURM_PROCID': x}) for x in '01'])
  chaos.AssertSameRun(cli.logdir, calm)


@pytest.mark.slow
@pytest.mark.parametrize('key', ['mt.text.Transformer', 'lm.shakespeare.TransformerXL'])
def test_one_host_prepares_the_vocabulary_and_each_keeps_its_rows_of_the_memory(cli, key):
  overrides = small.SMALL[key](cli.folder) + '; train.tpu_steps_per_loop : 5; train.max_steps : '
  flags = [f'--data_dir={cli.folder}']
  for steps in (5, 10):
    Finish(Hosts(cli, f'{overrides}{steps}', *flags, model=key))
  flags += ['--engine=pjrt', '--num_replicas=2']
  cli.Train(f'{overrides}10', *flags, model=key, logdir=cli.folder / 'one')
  runs.AssertClose(runs.Checkpoint(cli.folder / 'one'), runs.Checkpoint(cli.logdir))
