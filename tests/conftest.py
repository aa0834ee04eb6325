import gc
import os
import sys
import tempfile

import hypothesis
import pytest

from ciklo.executors import process

os.environ['NO_GCE_CHECK'] = 'true'
os.environ['CUDA_VISIBLE_DEVICES'] = ''  # The tests' expected values are those of a CPU.
os.environ.pop('TF_CONFIG', None)
_PROGRAMS = tempfile.TemporaryDirectory()
os.environ['CIKLO_CACHE_DIR'] = _PROGRAMS.name
process.ImportTensorFlow()

hypothesis.settings.register_profile(
  'seeded',
  derandomize=True,
  deadline=None,
  database=None,
  max_examples=60,
  suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile('seeded')


@pytest.fixture(autouse=True)
def forgotten_gradients():
  """`tf.custom_gradient` registers each of its uses for good, and with that the whole graph."""
  from tensorflow.python.framework import ops

  registry = ops._gradient_registry._registry
  known = set(registry)
  yield
  for name in registry.keys() - known:
    if name.startswith('CustomGradient-'):
      del registry[name]


@pytest.fixture(autouse=True, scope='module')
def freed():
  """Graphs are cycles, JAX keeps its programs, and the allocator is told to keep freed pages."""
  yield
  from ciklo.executors.base import memory

  if jax := sys.modules.get('jax'):
    jax.clear_caches()
  gc.collect()
  memory.GiveBack()


@pytest.fixture
def cli(tmp_path):
  """Runs Ciklo's commands as processes, and kills those that a test leaves behind."""
  from tests.support import commands

  with commands.Commands(tmp_path) as runner:
    yield runner
