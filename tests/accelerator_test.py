"""`python -m benchmarks.accelerator` on the CPU, with TensorFlow kept from its second half."""

import os
import pathlib
import re
import subprocess
import sys

import pytest

from benchmarks.accelerator import bundle
from benchmarks.accelerator import lowering
from benchmarks.accelerator import model
from ciklo import model_registry

pytestmark = pytest.mark.slow


def SecondHalf(folder, *arguments):
  (folder / 'tensorflow.py').write_text('raise ImportError("This machine has no TensorFlow.")')
  return subprocess.run(
    [sys.executable, '-m', 'benchmarks.accelerator', arguments[0], folder, *arguments[1:]],
    cwd=pathlib.Path(__file__).parents[1],
    env={**os.environ, 'PYTHONPATH': str(folder)},
    capture_output=True,
    text=True,
    check=False,
  )


def test_ciklo_and_jax_train_the_same_model(tmp_path):
  lowering.Lower(model.SIZES['small'], lowering.FORMS['fused'], tmp_path / 'fused.npz')
  done = SecondHalf(tmp_path, 'time', '--systems', 'ciklo', 'jax', '--rounds=1', '--peak_tflops=1')
  assert not done.returncode, done.stderr
  ours, theirs = map(float, re.findall(r'% \| ([\d.]+) \|', done.stdout))
  assert ours == pytest.approx(theirs, abs=1e-3) and 'GB of scratch' in done.stdout
  assert 'plain.npz is missing' in SecondHalf(tmp_path, 'time', '--systems', 'ciklo_plain').stderr


def test_a_recorded_call_passes_and_one_with_other_results_fails(tmp_path):
  lowering.Record(model_registry.GetExperiment('image.digits.Mlp'), tmp_path / 'calls/Mlp')
  train = bundle.Read(tmp_path / 'calls/Mlp.train.npz')
  assert train.notes['steps'] > 1
  arguments, written = train.arrays['arguments'], train.source.written
  results = [x * 2 if x.dtype.kind == 'f' else x for x in train.arrays['results'][:written]]
  arrays = {'arguments': arguments, 'results': results + train.arrays['results'][written:]}
  train._replace(arrays=arrays).Write(tmp_path / 'calls/Other.train.npz')
  done = SecondHalf(tmp_path, 'check')
  assert done.returncode == 1 and done.stderr.endswith('themselves: Other.train.\n')
  assert re.search(r'Mlp.train \| 0.0e\+00 \| 0.0e\+00 \| 0 \| True', done.stdout)
