"""Rates, `metrics.jsonl` and trackers."""

import io
import json
import logging
import pathlib
import sys
import threading
import uuid

import numpy as np
import pytest

from ciklo.core import errors
from ciklo.core import files
from ciklo.executors.base import peaks
from ciklo.executors.jobs import progress
from ciklo.executors.jobs import throughput
from ciklo.executors.jobs import tracking
from ciklo.executors.programs import results
from ciklo.executors.programs import training
from ciklo.executors.storage import events
from ciklo.tools.report import page
from ciklo.tools.report import reading
from tests.support import jobs
from tests.support import runs
from tests.support import toys

# Of the toy's two products: the first has no gradient for its input.
TOY_FLOPS = 2 * 8 * toys.TIME * (2 * toys.DIM * 8 + 3 * 8 * toys.CLASSES)


def Rows(folder):
  text = files.ReadIfPresent(f'{folder}/metrics.jsonl')
  return [json.loads(line, parse_constant=pytest.fail) for line in text.splitlines()]


def Steps(folder):
  return [row['step'] for row in Rows(folder)]


def test_the_rates_follow_from_the_batches_and_reach_every_place(tmp_path, monkeypatch, caplog):
  def Count(self, batch):
    return np.count_nonzero(batch.padding == 0)

  monkeypatch.setattr(toys.Sequences, 'CountTokens', Count)
  with caplog.at_level(logging.INFO, 'ciklo'):
    jobs.Run(tmp_path, 'task.summaries : True', max_steps=20)
  assert ' tokens/s, ' in caplog.text and '% of peak' in caplog.text
  rows, board = Rows(tmp_path / 'train'), runs.Events(tmp_path / 'train')
  in_intervals = np.diff([0, *(row['tokens'] for row in rows)])  # The toy's counter, on the device.
  for row, tokens in zip(rows, in_intervals, strict=True):
    assert row['tokens/sec'] == pytest.approx(row['global_step/sec'] * tokens / 10)
    assert row['flops/sec'] == pytest.approx(row['global_step/sec'] * TOY_FLOPS)
    assert 0 < row['share_of_peak'] < 1
  for tag in board.Tags()['scalars']:
    own = {row['step']: row['scalar/step' if tag == 'step' else tag] for row in rows}
    assert own == pytest.approx({x.step: x.value for x in board.Scalars(tag)})
  for job in ('eval_dev', 'decoder_dev'):
    scored = runs.Scores(tmp_path / job)
    assert Steps(tmp_path / job) == list(scored) == [10, 20]
    assert Rows(tmp_path / job)[-1]['total_samples'] == scored[20]['total_samples']
  run = reading.Read(str(tmp_path))
  run.curves = {key: x for key, x in run.curves.items() if key[1] == 'tokens/sec'}
  median = np.median(np.float32([row['tokens/sec'] for row in rows]).tolist())
  assert f'<td>{median:,.0f}</td>' in page.Render([run])


@pytest.mark.parametrize('engine', ['session', 'pjrt'])
def test_replicas_add_their_work_and_share_one_cpu(engine):
  if engine == 'pjrt':
    pytest.importorskip('jax')
  with toys.Driver(replicas=2, engine=engine) as running:
    rates = throughput.Meter(running.engine, running.trainer, 1e-6).Rates(5, None)
  assert rates == pytest.approx({'flops/sec': 10 * TOY_FLOPS, 'share_of_peak': TOY_FLOPS / 1e5})


def test_a_known_chip_counts_once_a_device_and_another_is_not_guessed(monkeypatch, caplog):
  with toys.Driver(replicas=2) as running, caplog.at_level(logging.INFO, 'ciklo'):
    monkeypatch.setattr(running.engine, 'Chip', lambda: 'NVIDIA A100-SXM4-80GB')
    rates = throughput.Meter(running.engine, running.trainer, None).Rates(1e9, None)
    assert rates['share_of_peak'] == pytest.approx(1e9 * TOY_FLOPS / 312e12)
    monkeypatch.setattr(running.engine, 'Chip', lambda: 'NVIDIA L40')
    rates = throughput.Meter(running.engine, running.trainer, None).Rates(1, 3)
  assert rates.keys() == {'flops/sec', 'tokens/sec'} and 'L40 is unknown' in caplog.text
  names = 'TPU v5 lite', 'TPU v5', 'NVIDIA H100 PCIe', 'NVIDIA H100 80GB HBM3 MIG 1g.10gb'
  assert list(map(peaks.Of, names)) == [197e12, 459e12, 756e12, None]


def test_the_bar_shows_the_rates(monkeypatch):
  monkeypatch.setattr(sys, 'stderr', terminal := io.StringIO())
  terminal.isatty = lambda: True
  with toys.Driver() as running:
    bar = progress.Progress(0, 2, 'loss', throughput.Meter(running.engine, running.trainer, 1))
  for step in (1, 2):
    bar.Trained(step, results.Means(), [training.Trained(step, 1, None, None, tokens=7)])
  bar.Close()
  assert ' tokens/s, 0.0% of peak' in terminal.getvalue()


@pytest.mark.parametrize('remote', [False, True])
def test_a_resumed_file_has_each_step_once_and_is_valid_json(tmp_path, remote):
  folder = f'ram://{uuid.uuid4().hex}' if remote else str(tmp_path)
  for steps, value in (([1, 2, 3, 4], 1.0), ([3, 5, 4], float('nan'))):
    writer = events.EventWriter(folder, with_lines=True)
    for step in steps:
      writer.Write(step, {'a\n"b"': value, 'count': 2**40 + 1})
    writer.Close()
    if value == 1:  # As if it was killed within a line.
      path = f'{folder}/metrics.jsonl'
      files.Publish(path, files.ReadIfPresent(path) + '{"step": 1, "wall_ti')
  found = [(row['step'], row['a\n"b"'], row['count']) for row in Rows(folder)]
  assert found == [(step, 1 if step < 3 else 'nan', 2**40 + 1) for step in (1, 2, 3, 4)]


@pytest.mark.slow
def test_lines_leave_with_the_steps_that_are_trained_otherwise(tmp_path):
  jobs.Run(tmp_path, max_steps=30, save_interval_steps=10)
  first = Rows(tmp_path / 'eval_dev')
  for path in tmp_path.glob('train/ckpt-000000[23]0*'):
    path.unlink()
  (tmp_path / 'decoder_dev/metrics.jsonl').unlink()  # As in a run from before there were any.
  jobs.Run(tmp_path, max_steps=20, learning_rate=0.5)
  assert all(Steps(tmp_path / job) == [10, 20] for job in ('train', 'eval_dev', 'decoder_dev'))
  kept, other = Rows(tmp_path / 'eval_dev')
  assert kept == first[0] and other['loss'] != first[1]['loss']
  jobs.Run(tmp_path, "datasets['Dev'].shift : 1.0", 'evaler_dev', max_steps=20, learning_rate=0.5)
  scored = {step: x['loss'] for step, x in runs.Scores(tmp_path / 'eval_dev').items()}
  assert {row['step']: row['loss'] for row in Rows(tmp_path / 'eval_dev')} == pytest.approx(scored)
  assert scored[20] != pytest.approx(other['loss'])


class Flaky:
  """Fails at step 10 of training, and notes all else."""

  def __init__(self, logdir, params):
    self.path, self.calls = pathlib.Path(logdir, 'calls.json'), [params['task.train.max_steps']]

  def Log(self, job, step, scalars):
    if (job, step) == ('train', 10):
      raise ConnectionError('the server is away')
    self.calls.append([job, step, scalars.get('loss')])

  def Close(self, finished):
    self.path.write_text(json.dumps([*self.calls, finished]))


def test_a_failing_tracker_gets_the_rest_and_fails_the_command_after_the_run(cli):
  flags = f'--tracker={__name__}.Flaky', '--peak_tflops=2', '--loop_form=graph'
  output = cli.Train('train.max_steps : 20', *flags, status=1)
  assert 'error: the tracker took 5 of 6 lines' in output and 'the server is away' in output
  assert runs.Steps(cli.logdir / 'train') == [20] and 'Finished at step 20' in output
  max_steps, *calls, finished = json.loads((cli.logdir / 'calls.json').read_text())
  folders = 'train', 'eval_dev', 'decoder_dev'
  lines = [[job, x['step'], x.get('loss')] for job in folders for x in Rows(cli.logdir / job)]
  assert (max_steps, sorted(calls), finished) == ('20', sorted(lines[1:]), True)
  last = Rows(cli.logdir / 'train')[-1]
  assert last['share_of_peak'] == pytest.approx(last['flops/sec'] / 2e12)


def test_a_tracker_that_hangs_holds_up_neither_the_jobs_nor_a_stop(monkeypatch, caplog):
  monkeypatch.setattr(tracking, '_STOP_SECONDS', 0.01)
  never = threading.Event()
  with pytest.raises(errors.Interrupted), tracking.Relay(lambda *_: never.wait(), '', {}) as relay:
    relay.Log('train', 1, {})
    relay.Log('train', 2, {})
    raise errors.Interrupted('stopped')
  never.set()
  assert 'took 0 of 2 lines: it was not done' in caplog.text


@pytest.mark.parametrize(
  'name, message',
  [('json', 'MODULE.CLASS'), ('absent.A', 'missing module absent'), ('json.loads', 'no class')],
)
def test_a_name_that_is_no_trackers_is_refused(name, message):
  with pytest.raises(errors.UserError, match=message):
    tracking.Find(name)
