import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

from ciklo.core.tensors import resampling

_SPECS = [tf.TensorSpec([None, None]), tf.TensorSpec([None], tf.int32), tf.TensorSpec([], tf.int32)]
TO_16K = tf.function(lambda *args: resampling.Resample(*args, 16_000), _SPECS, autograph=False)
RATES = [1000, 8000, 11_025, 16_001, 22_050, 44_100, 48_000, 384_000]


def Tones(hertz, rate, samples):
  return np.sin(2 * np.pi * np.outer(hertz, np.arange(samples)) / rate + 1).astype(np.float32)


def Whole(x, rate):
  return TO_16K(x, [x.shape[1]] * len(x), rate)[0].numpy()


@pytest.mark.parametrize('rate', RATES)
def test_tones_in_the_pass_band_keep_their_size_and_phase(rate):
  low = min(rate, 16_000)
  hertz, edge = np.array([0, 0.1, 0.5, 0.91]) * low / 2, 100 * 16_000 // low
  found = Whole(Tones(hertz, rate, 400 * rate // low), rate)
  wanted = Tones(hertz, 16_000, found.shape[1])
  np.testing.assert_allclose(found[:, edge:-edge], wanted[:, edge:-edge], atol=2e-5)


@pytest.mark.parametrize('rate', [22_050, 44_100, 48_000, 383_999])
def test_what_the_new_rate_cannot_hold_is_100_db_down(rate):
  found = Whole(Tones(np.linspace(8001, rate / 2, 7), rate, rate // 50), rate)
  assert abs(found[:, 100:-100]).max() < 1e-5


@pytest.mark.parametrize('rate', RATES)
def test_white_noise_comes_out_as_from_soxr(rate):
  soxr = pytest.importorskip('soxr')
  x = np.random.RandomState(0).randn(1, rate // 10 + 1).astype(np.float32)
  found, wanted = Whole(x, rate)[0], soxr.resample(x[0], rate, 16_000)
  assert found.shape == wanted.shape and np.std(found - wanted) < 0.01 * np.std(wanted)
  window, passed = np.hanning(len(found)), round(0.9 * min(rate / 16_000, 1) * len(found) / 2)
  error, size = (abs(np.fft.rfft(y * window))[:passed].mean() for y in (found - wanted, wanted))
  assert error < 3e-4 * size


@pytest.mark.parametrize('rate', [8000, 44_100])
def test_a_padded_row_gets_what_it_gets_alone(rate):
  lengths, x = np.int32([900, 441, 2, 1, 0]), np.random.RandomState(0).randn(5, 950).astype('f')
  x[np.arange(950) >= lengths[:, None]] = np.nan
  found, counts = (part.numpy() for part in TO_16K(x, lengths, rate))
  assert counts.tolist() == np.round(lengths * 16_000 / rate).tolist()
  for i, (n, count) in enumerate(zip(lengths, counts, strict=True)):
    alone = Whole(x[i : i + 1, :n], rate)[0]
    np.testing.assert_allclose(found[i, :count], alone, atol=1e-5, equal_nan=False)
    assert not found[i, count:].any()


def test_equal_rates_change_no_bit():
  x = np.random.RandomState(0).randn(2, 50).astype(np.float32)
  found, counts = resampling.Resample(tf.constant(x), tf.constant([50, 7]), tf.constant(8000), 8000)
  assert np.array_equal(found, x) and counts.numpy().tolist() == [50, 7]


@pytest.mark.parametrize(
  'samples, rate, words',
  [
    *((9, rate, 'from 1,000 to 384,000 Hz') for rate in (0, -16_000, 16, 999, 384_001)),
    (10, 8000, 'more than the waveform has'),
    (-1, 8000, 'negative'),
  ],
)
def test_a_bad_rate_or_length_is_refused(samples, rate, words):
  with pytest.raises(tf.errors.InvalidArgumentError, match=words):
    TO_16K(tf.zeros([1, 9]), [samples], rate)


_LONG = """
import resource
import numpy as np
import tensorflow as tf
from tests.core.resampling_test import TO_16K, Tones

Peak = lambda: 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
second = Tones([7001], 44_100, 44_100)
TO_16K(second, [44_100], 44_100)
x = tf.tile(second, [1, 600])
before = Peak()
found = TO_16K(x, [x.shape[1]], 44_100)[0].numpy()
grown = (Peak() - before) / found.nbytes
print(grown, abs(found.reshape(600, -1)[1:-1] - Tones([7001], 16_000, 16_000)).max())
"""


@pytest.mark.slow
def test_ten_minutes_do_not_drift_and_take_a_few_times_the_memory_of_the_output():
  done = subprocess.run([sys.executable, '-c', _LONG], capture_output=True, check=True, timeout=600)
  grown, error = map(float, done.stdout.split())
  assert grown < 6 and error < 2e-5
