"""Which process takes a TPU VM's TPU, and the variables that it and the others get."""

import os
import subprocess
import sys
import types

from absl.testing import flagsaver
import pytest

from ciklo import trainer
from ciklo.executors import process
from ciklo.executors.base import environment
from ciklo.tools import preflight

PLUGIN = 'TF_PLUGGABLE_DEVICE_LIBRARY_PATH'


def Install(monkeypatch, folder, *names):
  """Makes packages look installed. They have no files."""
  for name in names:
    (folder / f'{name}-1.dist-info').mkdir()
    (folder / f'{name}-1.dist-info/METADATA').write_text(f'Name: {name}\nVersion: 1\n')
  monkeypatch.syspath_prepend(folder)


def test_the_process_that_takes_the_tpu_gets_libtpu_as_a_plugin(monkeypatch, tmp_path):
  Install(monkeypatch, tmp_path, 'tensorflow_tpu', 'libtpu')
  plain, chosen = {}, {PLUGIN: '/lib/libtpu.so'}
  environment.TakeTpu(plain)
  environment.TakeTpu(chosen)
  assert plain == {
    'NEXT_PLUGGABLE_DEVICE_USE_C_API': 'true',
    PLUGIN: f'{tmp_path}/libtpu/libtpu.so',
  }
  assert chosen[PLUGIN] == '/lib/libtpu.so'


def test_preflights_libtpu_is_no_plugin_for_the_stock_tensorflow(monkeypatch, tmp_path):
  Install(monkeypatch, tmp_path, 'libtpu')
  environment.TakeTpu(found := {})
  assert not found


@pytest.mark.parametrize(
  'plugin, left', [('/lib/libtpu.so', None), ('/lib/other.so', '/lib/other.so')]
)
def test_other_processes_do_not_load_libtpu(plugin, left):
  environment.LeaveTpu(found := {PLUGIN: plugin})
  assert found['TPU_LOAD_LIBRARY'] == '0' and found.get(PLUGIN) == left


def test_pjrt_gets_back_the_tpu_that_tensorflow_was_kept_from(monkeypatch):
  monkeypatch.setattr(environment, '_left', set())
  environment.LeaveTpu(found := {'TPU_WORKER_ID': '3'})
  assert found['TPU_LOAD_LIBRARY'] == '0'
  environment.ReturnTpu(found)
  assert found == {'TPU_WORKER_ID': '3'}


def test_the_compiler_may_still_load_libtpu(monkeypatch):
  monkeypatch.setenv('TPU_LOAD_LIBRARY', '0')
  seen = {}
  monkeypatch.setattr(
    preflight.tpu_compiler.Compiler, '__init__', lambda *_: seen.update(os.environ)
  )
  preflight.Open('v5e:2x2')
  assert seen and 'TPU_LOAD_LIBRARY' not in seen


@pytest.mark.parametrize(
  'given, takes',
  [
    ('', False),
    ('--job=executor_tpu', True),
    ('--job=executor_tpu --engine=pjrt', False),
    ('--job=trainer,decoder_test --tpu=local', True),
    ('--job=worker --run_locally=tpu --cluster_spec=worker=localhost:1', True),
    ('--job=decoder_test --tpu=local', False),
    ('--job=executor_tpu --tpu=pod', False),
    ('--job=executor_tpu --tpu=grpc://localhost:1', False),
    ('--job=executor_tpu --mode=write_inference_graph', False),
  ],
)
def test_only_a_local_trainer_or_a_worker_takes_the_tpu(monkeypatch, tmp_path, given, takes):
  Install(monkeypatch, tmp_path, 'tensorflow_tpu')

  def Import(on_tpu):
    raise SystemExit(on_tpu)

  # The trainer stops where it would import TensorFlow, before it looks for any device.
  monkeypatch.setattr(process, 'ImportTensorFlow', Import)
  monkeypatch.setattr(trainer.supervisor, 'Supervisor', lambda: types.SimpleNamespace(Run=None))
  monkeypatch.setattr(trainer.logging, 'use_absl_handler', lambda: None)
  with flagsaver.flagsaver(), pytest.raises(SystemExit) as caught:
    trainer._Run(['ciklo-trainer', '--logdir=unused', *given.split()])
  assert caught.value.code is takes


@pytest.mark.slow
def test_keras_is_loaded_only_when_a_task_uses_it():
  code = (
    'import sys; from ciklo.executors import process; process.ImportTensorFlow(); '
    "assert 'keras' not in sys.modules; import tensorflow as tf; "
    'from tensorflow.keras import layers; assert layers.Dense is tf.keras.layers.Dense; '
    'tf.keras.optimizers.Adam()'
  )
  subprocess.run([sys.executable, '-c', code], check=True)
