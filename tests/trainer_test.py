"""The trainer as a user meets it."""

import contextlib
import fcntl
import os
import pty
import re
import runpy
import struct
import subprocess
import sys
import termios

from google.protobuf import text_format
import pytest

from ciklo.core.config import hyperparams_pb2
from tests.support import commands
from tests.support import runs

MLP = 'image.digits.Mlp'


def test_the_default_experiment_needs_only_a_log_directory(cli):
  output = cli.Launch('ciklo.trainer', '--logdir=run', fresh=True).Wait()
  assert len(output.splitlines()) <= 60 and 'Figures are in run/decoder_test/figures' in output
  assert re.search(r'step 2,000/2,000: loss [\d.]+, [\d,.]+ steps/s, 00:00 left', output)
  assert re.search(r'start-up \d+%, compiling .* input .* evaluating .* saving \d+%', output)
  scores = runs.Scores(cli.logdir / 'decoder_test')[2000]
  records = runs.Records(cli.logdir / 'decoder_test', 2000)
  assert [record['index'] for record in records] == list(range(0, 1797, 5))
  right = sum(record['guess'] == record['label'] for record in records)
  assert scores == pytest.approx({'accuracy': right / 360, 'total_samples': 360})
  assert scores['accuracy'] >= 0.97
  figures = {path.name for path in cli.logdir.glob('decoder_test/figures/*2000.png')}
  assert figures == {'confusion_matrix-00002000.png', 'predictions-00002000.png'}


def test_the_log_directory_describes_the_run(cli):
  (cli.folder / 'changes.txt').write_bytes('task.hidden_dim : 5\r\n\r\n'.encode('utf-16'))
  flags = '--model_params_file_override=changes.txt', '--executor_train_steps_per_loop=400'
  cli.Train('train.max_steps : 1e3; train.l2_regularizer_weight : 1e-4', *flags, model=MLP)
  assert list(runs.Scores(cli.logdir / 'eval_test')) == [400, 800, 1000]
  control = cli.logdir / 'control'
  assert 'task.hidden_dim : 5\n' in (control / 'params.txt').read_text()
  stored = text_format.Parse((control / 'params.pbtxt').read_text(), hyperparams_pb2.Hyperparam())
  assert stored.items['task'].param_val.items['hidden_dim'].int_val == 5
  analysis = (control / 'model_analysis.txt').read_text()
  assert re.search(r'hidden.* 325\n', analysis) and '385' in analysis  # 65 * 5 and 6 * 10 more.


def test_an_override_reaches_the_program_schedule(cli):
  cli.Train('program_schedule.train_executions_per_eval : 2', '--loop_form=graph')
  assert list(runs.Scores(cli.logdir / 'decoder_dev')) == [20, 40]


def test_a_fused_schedule_writes_what_the_plain_one_does(cli):
  epochs = 'program_schedule.train_program.num_epochs_per_session_run : 2'
  cli.Train(epochs, '--loop_form=graph', model='tests.support.toys.Fused')
  cli.Train('', '--loop_form=graph', logdir=cli.folder / 'plain')
  for step in (10, 20, 30, 40):
    fused, plain = (runs.Records(cli.folder / x / 'decoder_dev', step) for x in ('run', 'plain'))
    assert fused == plain


@pytest.mark.parametrize(
  'flag, parts',
  [
    ('--model=image.digits.Mpl', ["Did you mean 'image.digits.Mlp'"]),
    ('--model_params_override=train.learning_rat:1', ["mean 'task.train.learning_rate'"]),
    ('--model_params_override=task.hidden_dim:wide', ['task.hidden_dim', 'wide']),
    ('--model_params_override=input.shuffle:Flase', ['input.shuffle', 'Flase']),
    ('--model_params_override=input.batch_size:0', ['batch_size', '0']),
    ('--model_params_override=train.max_steps:1.5', ['max_steps', '1.5']),
    ('--model_params_override=task.name:my task', ["'my task/hidden/w/var'"]),
    ('--model_params_file_override=gone.txt', ['gone.txt does not exist']),
    ('--model=image.mnist.LeNet5', ['--data_dir']),
    ('--data_dir=anywhere', ['reads no files']),
    ('--job=executor,decoder_dev', ["no data set 'dev'"]),
    ('--job=ps', ['--job=worker']),
    ('--mode=async', ['--mode=sync']),
    ('--job=executor_tpu', ['no TPU', "pip install 'ciklo[tpu]'"]),
    ('--job=executor_tpu|--engine=session', ['no TPU', '--job=executor']),
    ('--logdr=x', ['logdr', 'logdir']),
    ('--logdir=', ['--logdir is needed']),
  ],
)
def test_a_mistake_gets_status_2_and_one_message(cli, flag, parts):
  runs.AssertOneMessage(cli.Train('', *flag.split('|'), model=MLP, status=2), *parts)
  assert not runs.Steps(cli.logdir / 'train')


def test_the_task_of_the_manual_trains_from_the_users_folder(cli):
  page = (commands.ROOT / 'docs/writing-a-task.md').read_text()
  (cli.folder / 'my_task.py').write_text(re.search(r'```python\n(.*?)```', page, re.S)[1])
  cli.Train(model='my_task.Digits')
  assert runs.Scores(cli.logdir / 'decoder_test')[2000]['accuracy'] > 0.95


def test_the_own_loop_of_the_manual_runs(tmp_path, monkeypatch, capsys):
  page = (commands.ROOT / 'docs/writing-a-task.md').read_text()
  monkeypatch.chdir(tmp_path)
  (tmp_path / 'own.py').write_text(re.findall(r'```python\n(.*?)```', page, re.S)[-1])
  runpy.run_path('own.py')
  assert re.search(r'^\[\d\]$', capsys.readouterr().out, re.M)
  assert runs.Steps(tmp_path / 'runs/own') == [2000]


@pytest.mark.parametrize(
  'body, error',
  [
    ('import not_installed', 'ModuleNotFoundError'),
    ('toys.Tagger.ComputeLoss = lambda *args: 1 / 0', 'ZeroDivisionError'),
  ],
)
def test_an_error_in_the_users_code_keeps_its_traceback(cli, body, error):
  head = 'from tests.support import toys\nclass Mine(toys.Toy): pass\n'
  register = 'toys.model_registry.RegisterSingleTaskModel(Mine)\n'
  (cli.folder / 'mine.py').write_text(head + register + body)
  output = cli.Train(model='mine.Mine', status=1)
  assert 'mine.py", line 4' in output and error in output


@pytest.mark.parametrize(
  'mode, expected',
  [('model', '4,810'), ('params', 'task.hidden_dim : 64'), ('evaler', 'test;train')],
)
def test_inspecting_prints_and_writes_nothing(cli, mode, expected):
  assert expected in cli.Train('', f'--mode=inspect_{mode}', model=MLP)
  assert not cli.logdir.exists()


@pytest.mark.parametrize('module', ['ciklo.trainer', 'ciklo.tools.cli'])
def test_help_answers_without_tensorflow(cli, module):
  (cli.folder / 'tensorflow.py').write_text('raise SystemExit("TensorFlow was imported")')
  assert re.search('--logdir|preflight', cli.Launch(module, '--help', fresh=True).Wait())


def test_a_terminal_gets_a_progress_bar(tmp_path):
  ours, theirs = pty.openpty()
  command = [sys.executable, '-m', 'ciklo.trainer', f'--model={MLP}', f'--logdir={tmp_path}']
  fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack('4H', 24, 120, 0, 0))
  shown = ''
  with subprocess.Popen(command, stderr=theirs) as process, contextlib.suppress(OSError):
    os.close(theirs)
    while chunk := os.read(ours, 4096):  # Linux ends it with an error.
      shown += chunk.decode(errors='replace')
  assert process.returncode == 0
  bar = r'\d+/2000 \[\d\d:\d\d<\d\d:\d\d, +[\d.]+step/s, loss [\d.]+, [\d.]+% of peak\]'
  assert re.search(bar, shown), shown
