"""SpectrumAugmenter and SpeedPerturbation."""

import numpy as np
import pytest
import tensorflow as tf

from ciklo.core import cluster_factory
from ciklo.core import errors
from ciklo.core import py_utils
from ciklo.core import spectrum_augmenter
from ciklo.core.layers.speech import speed
from tests.support import vectors

LINGVO = {case['name']: case for case in vectors.Load('spectrum_augmenter')}
EVERYTHING = {
  'freq_mask_max_bins': 3,
  'time_mask_max_frames': 4,
  'time_mask_count': 3,
  'time_masks_per_frame': 0.2,
  'use_noise': True,
  'freq_warp_max_bins': 2,
  'time_warp_max_frames': 3,
  'time_warp_max_ratio': 0.5,
  'freq_noise_max_stddev': 0.2,
  'block_mask_prob': 0.3,
  'block_mask_size': {'t': 2, 'f': 5},
}
NO_MASKS = {'freq_mask_count': 0, 'time_mask_count': 0}


def Augmenter(**fields):
  p = spectrum_augmenter.SpectrumAugmenter.Params()
  return p.Set(name='layer', random_seed=1, **fields).Instantiate()


def Speed(**fields):
  return speed.SpeedPerturbation.Params().Set(name='layer', random_seed=1, **fields).Instantiate()


def Tones(cycles, time):
  """`cycles` [batch] are those of one sample."""
  return np.sin(2 * np.pi * np.outer(cycles, np.arange(time)) + 1).astype(np.float32)


def test_fields_and_defaults_are_lingvos():
  p, wanted = spectrum_augmenter.SpectrumAugmenter.Params(), LINGVO['fields']['params']
  assert {name: p.Get(name) for name in wanted} == wanted


@pytest.mark.parametrize('name', [name for name in LINGVO if name != 'fields'])
def test_the_distribution_is_lingvos(name, monkeypatch):
  layer, rows = Augmenter(**LINGVO[name]['params']), 20_000
  seeds = iter(range(100))  # Outside a step, a layer's calls all get one seed.
  monkeypatch.setattr(layer, 'NextSeed', lambda: tf.constant([next(seeds), 0]))
  row = np.outer([*np.linspace(1, 0, 10), 0, 0], np.linspace(1, 0, 6)).astype(np.float32)
  x = tf.tile((row if 'warp' in name else np.ones_like(row))[None, ..., None], [rows, 1, 1, 1])
  y = layer(x, py_utils.PaddingsFromLengths(np.full(rows, 10), 12))[0].numpy()[:, :10, :, 0]
  mean, variance = y.mean(0, float), y.var(0, float)
  found = {
    'by_frame': [mean.mean(1), variance.mean(1)],
    'by_bin': [mean.mean(0), variance.mean(0)],
    'between_rows': y.mean((1, 2)).std(),
  }
  for key, wanted in LINGVO[name]['outputs'].items():
    np.testing.assert_allclose(found[key], wanted, atol=4 * (variance.max() / rows) ** 0.5)


@pytest.mark.parametrize('unstack', [False, True])
def test_draws_ignore_the_amount_and_content_of_padding(unstack):
  layer, lengths = Augmenter(**EVERYTHING, unstack=unstack), [9, 6, 3, 2, 1, 0]
  x, found = np.random.RandomState(0).randn(6, 14, 9, 2).astype(np.float32), []
  specs = [tf.TensorSpec([None, None, 9, 2]), tf.TensorSpec([None, None])]
  traced = tf.function(layer.FPropDefaultTheta, specs, autograph=False)
  for run, time, filler in ((layer, 9, 0.0), (traced, 14, np.nan)):
    paddings = py_utils.PaddingsFromLengths(lengths, time)
    out, own = run(py_utils.ApplyPadding(paddings[..., None, None], x[:, :time], filler), paddings)
    assert np.array_equal(own, paddings) and not np.any(out[paddings > 0])
    found.append(out[:, :9])
  np.testing.assert_allclose(*found, atol=1e-5, equal_nan=False)
  assert not np.allclose(found[0][0], x[0, :9], atol=0.1)


def test_warps_take_nothing_from_beyond_the_ends():
  layer = Augmenter(**NO_MASKS, **{k: v for k, v in EVERYTHING.items() if 'warp' in k})
  paddings = py_utils.PaddingsFromLengths(np.arange(300) % 10, 10)
  np.testing.assert_array_equal(layer(tf.ones([300, 10, 6, 1]), paddings)[0][paddings == 0], 1)


def test_the_noise_in_masks_has_a_deviation_from_a_tenth_to_a_fifth():
  layer = Augmenter(freq_mask_count=0, use_noise=True)
  out = layer(tf.fill([50, 60, 8, 1], 9.0), tf.zeros([50, 60]))[0].numpy()
  assert 0.1 < out[out != 9].std() < 0.2


def test_frequency_noise_rises_over_its_warm_up():
  layer = Augmenter(**NO_MASKS, freq_noise_max_stddev=0.5, freq_noise_warmup_steps=100)

  def Change(step):
    with py_utils.GlobalStepContext(tf.constant(step, tf.int64)):
      return layer(tf.ones([3, 1, 4, 1]), tf.zeros([3, 1]))[0] - 1

  assert np.all(Change(500) != 0)
  for step in (0, 25, 100):
    np.testing.assert_allclose(Change(step), Change(500) * step / 100, atol=1e-6)


def test_evaluation_changes_nothing():
  x, other = tf.ones([2, 9, 6, 1]), tf.zeros([2, 9])
  with cluster_factory.SetEval(True):
    for layer in (Augmenter(**EVERYTHING), Speed()):
      found = layer(x, other)
      assert found[0] is x and found[1] is other


@pytest.mark.parametrize(
  'make, field, value',
  [
    (Augmenter, 'domain_ids', []),
    (Augmenter, 'time_mask_count', [1, 2]),
    (Augmenter, 'time_mask_max_ratio', 5),
    (Augmenter, 'time_warp_bound', 'other'),
    (Augmenter, 'time_warp_max_frames', 5),
    (Augmenter, 'gaussian_noise', True),
    (Augmenter, 'block_mask_size', {'t': 2}),
    *((Speed, 'speeds', x) for x in ([], 0.9, [0], [90], [0.905], ['fast'], [float('nan')])),
  ],
)
def test_a_bad_or_idle_field_is_named(make, field, value):
  with pytest.raises(errors.UserError, match=field):
    make(**{field: value})


@pytest.mark.parametrize('speeds', [[0.9, 1.0, 1.1], [0.5, 0.97, 2], [1.25]])
def test_a_tone_changes_its_pitch_and_length_by_one_of_the_speeds(speeds):
  cycles = np.linspace(0, 0.45 / max(*speeds, 1), 24)
  out, counts = (x.numpy() for x in Speed(speeds=speeds)(Tones(cycles, 701), np.int32([701] * 24)))
  by_count = {int(np.ceil(701 / x)): x for x in speeds}
  assert set(counts) == by_count.keys() and out.shape[1] == max(counts)
  for row, count, own in zip(out, counts, cycles, strict=True):
    wanted = Tones([own * by_count[count]], count)[0]
    edge, error = (0, 0) if count == 701 else (90, 2e-3)
    np.testing.assert_allclose(row[edge : count - edge], wanted[edge : count - edge], atol=error)
    assert not row[count:].any()


def test_a_tone_that_goes_past_the_highest_frequency_is_55_db_down():
  out, _ = Speed(speeds=[1.1])(Tones(np.linspace(0.5 / 1.1, 0.5, 9), 500), np.int32([500] * 9))
  assert np.abs(out[:, 50:-50]).max() < 10 ** (-55 / 20)


def test_a_speed_that_is_listed_twice_is_drawn_twice_as_often():
  counts = Speed(speeds=[1, 2, 1])(tf.zeros([3000, 2]), tf.fill([3000], 2))[1]
  assert np.mean(counts == 2) == pytest.approx(2 / 3, abs=0.03)


def test_speeds_ignore_the_amount_and_content_of_padding():
  layer, lengths = Speed(), np.int32([200, 150, 99, 90, 11, 1, 0])
  x = np.random.RandomState(0).randn(7, 333).astype(np.float32)
  specs = [tf.TensorSpec([None, None]), tf.TensorSpec([None], tf.int32)]
  traced = tf.function(layer.FPropDefaultTheta, specs, autograph=False)
  short = layer(x[:, :200], lengths)
  long = traced(np.where(np.arange(333) < lengths[:, None], x, np.nan), lengths)
  np.testing.assert_allclose(short[0], long[0][:, :223], atol=1e-5, equal_nan=False)
  np.testing.assert_array_equal(short[1], long[1])
