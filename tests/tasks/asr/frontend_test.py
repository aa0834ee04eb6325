import hypothesis
from hypothesis import strategies as st
import numpy as np
import pytest
import tensorflow as tf

from ciklo.core import cluster_factory
from ciklo.core import errors
from ciklo.core import layers
from ciklo.core import py_utils
from ciklo.core import spectrum_augmenter
from ciklo.core.base import target
from ciklo.core.layers.speech import speed
from ciklo.core.nested_map import NestedMap
from ciklo.core.tensors import mel
from ciklo.executors import driver
from ciklo.tasks.asr import frontend
from tests.support import steps
from tests.support import vectors

LINGVO = {case['name']: case for case in vectors.Load('mel_frontend')}
EXACT = [name for name, case in LINGVO.items() if 'shape' in case]


def Layer(**fields):
  return frontend.MelAsrFrontend.Params().Set(**fields).Instantiate()


def Samples(*shape):
  return np.random.RandomState(0).randint(-9000, 9000, shape, np.int16)


def Features(layer, x, paddings=None):
  paddings = tf.zeros(x.shape[:2]) if paddings is None else paddings
  out = layer(NestedMap(src_inputs=x, paddings=paddings))
  return out.src_inputs[..., 0], out.paddings


def Padded(x, lengths):
  paddings = py_utils.PaddingsFromLengths(lengths, x.shape[1])
  return tf.where(paddings > 0, np.nan, np.float32(x)), paddings


@hypothesis.given(st.integers(0, 30), st.integers(1, 9), st.integers(1, 9))
def test_frames_are_all_whole_windows(time, size, step):
  x = np.arange(2.0 * time).reshape(2, time)
  places = np.arange(0, time - size + 1, step)[:, None] + np.arange(size)
  np.testing.assert_array_equal(mel.Frames(tf.constant(x), size, step), x[:, places], strict=True)


@pytest.mark.parametrize('kind', ['CPU', 'TPU'])
@pytest.mark.parametrize('fft_size', [25, 32])
def test_power_is_numpys(kind, fft_size):
  frames, window = np.random.RandomState(0).randn(2, 3, 25).astype(np.float32), np.hamming(25)
  with target.Target(kind).Scope():
    found = mel.Power(tf.constant(frames), window, fft_size)
  np.testing.assert_allclose(found, abs(np.fft.rfft(frames * window, fft_size)) ** 2, atol=1e-4)


def test_fields_and_defaults_are_lingvos():
  p, wanted = frontend.MelAsrFrontend.Params(), LINGVO['fields']['params']
  assert {name: p.Get(name) for name in wanted} == wanted


@pytest.mark.parametrize('name', EXACT)
def test_features_are_lingvos(name):
  case = LINGVO[name]
  layer = Layer(**case['params'])
  found, paddings = Features(layer, Samples(*case['shape']))
  np.testing.assert_allclose(found, case['outputs'], atol=1e-4)
  assert not np.any(paddings) and layer.config.output_dim == found.shape[2]


@pytest.mark.parametrize('do_eval', [False, True])
def test_the_noise_sounds_as_lingvos(do_eval):
  with cluster_factory.SetEval(do_eval):
    found = Features(Layer(num_bins=6, random_seed=1), np.zeros([2, 80_000]))[0].numpy()
  mean, deviation = LINGVO['silence']['outputs']
  np.testing.assert_allclose(found.mean((0, 1)), mean, atol=0.05)
  np.testing.assert_allclose(found.std((0, 1)), deviation, rtol=0.2)
  assert np.allclose(found[0], found[1]) == do_eval


@pytest.mark.parametrize('name', ['default', 'pad_end', 'stacked', 'both_sides'])
def test_in_evaluation_a_padded_row_gets_what_it_gets_alone(name):
  layer = Layer(**LINGVO[name]['params'] | {'noise_scale': 500.0})
  lengths = [1200, 1041, 1040, 961, 401, 400, 1, 0]
  x = Samples(len(lengths), 1300)
  with cluster_factory.SetEval(True):
    found, paddings = (part.numpy() for part in Features(layer, *Padded(x, lengths)))
    for i, n in enumerate(lengths):
      frames = len(range(0, n if layer.params.pad_end else n - 400, layer.config.input_frame_ratio))
      assert paddings[i].tolist() == [0] * frames + [1] * (paddings.shape[1] - frames)
      alone, own = Features(layer, x[i : i + 1, :n])
      assert own.shape[1] == max(frames, 1) and np.all(own == float(not frames))
      np.testing.assert_allclose(found[i, : own.shape[1]], alone[0], atol=1e-4, equal_nan=False)
  assert not found[paddings > 0].any()


def test_padding_within_a_recording_takes_out_the_frames_that_touch_it():
  paddings = tf.one_hot([560], 1100)
  assert Features(Layer(), Samples(1, 1100), paddings)[1].numpy().tolist() == [[0, 1, 1, 1, 0]]


def test_a_stride_applies_without_a_context_too():
  every, third = (Features(Layer(noise_scale=0, frame_stride=n), Samples(1, 1400)) for n in (1, 3))
  np.testing.assert_array_equal(third[0], every[0][:, ::3])


@pytest.mark.parametrize('name', ['8khz', 'both_sides'])
def test_one_graph_takes_any_batch_and_length(name):
  layer, spec = Layer(**LINGVO[name]['params'] | {'noise_scale': 8}), tf.TensorSpec([None, None])
  with cluster_factory.SetEval(True):
    traced = tf.function(lambda x, y: Features(layer, x, y), [spec, spec], autograph=False)
    assert traced.get_concrete_function().output_shapes[0][2] == layer.config.output_dim
    for lengths in ([0], [7, 3], [900, 500, 10]):
      batch = Padded(Samples(len(lengths), lengths[0]), lengths)
      for found, wanted in zip(traced(*batch), Features(layer, *batch), strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-4, equal_nan=False)


@pytest.mark.parametrize(
  'fields, words',
  [
    ({'sample_rate': 8000}, 'upper_edge_hertz is 7600.0; it has to be at most 4000'),
    ({'lower_edge_hertz': 7600}, 'lower_edge_hertz'),
    ({'channel_count': 2}, 'channel_count'),
    ({'frame_step_ms': 0.01}, 'frame_step_ms'),
    ({'output_floor': 0}, 'output_floor'),
    ({'window_fn': 'HAMMING'}, 'window_fn'),
    ({'per_bin_mean': [0.0]}, 'a list of 80 numbers'),
    ({'num_bins': 1, 'per_bin_stddev': [0.0]}, 'above 0'),
  ],
)
def test_a_bad_field_is_named(fields, words):
  with pytest.raises(errors.UserError, match=words):
    Layer(**fields)


def test_stereo_is_refused():
  with pytest.raises(ValueError, match='Expected shape'):
    Features(Layer(), Samples(1, 500, 2))


def _Heard(task, theta, batch):
  """The loss sums all that the three layers give for tones of four lengths."""
  x = tf.sin(batch.x[:, :1] * tf.range(900.0))
  x, samples = task.speed.FProp(theta.speed, x, 900 - 190 * batch.ids)
  paddings = py_utils.PaddingsFromLengths(samples, x.shape[1])
  out = task.mel.FProp(theta.mel, NestedMap(src_inputs=100 * x, paddings=paddings))
  x, _ = task.augmenter.FProp(theta.augmenter, out.src_inputs, out.paddings)
  return tf.reduce_mean(task.out.FProp(theta.out, x[..., 0]))


@pytest.mark.slow
def test_augmented_features_change_with_the_step_and_not_with_the_engine_or_mesh():
  children = {
    'speed': speed.SpeedPerturbation.Params(),
    'mel': frontend.MelAsrFrontend.Params().Set(num_bins=8, stack_right_context=1),
    'augmenter': spectrum_augmenter.SpectrumAugmenter.Params().Set(
      freq_mask_max_bins=4, time_mask_max_frames=3, time_warp_max_frames=1, time_warp_max_ratio=0.5
    ),
    'out': layers.FCLayer.Params().Set(input_dim=16, output_dim=1, activation='NONE'),
  }
  children['augmenter'].Set(use_noise=True, block_mask_prob=0.2, freq_noise_max_stddev=0.1)
  with steps.Driver(_Heard, children, learning_rate=0.0) as running:
    wanted, own = [running.Train(1)['loss'] for _ in range(3)], running.experiment
  assert len(set(wanted)) == 3
  for replicas in (1, 2):
    own.Override(f'input.batch_size : {8 // replicas}')
    with driver.Driver(own, engine='pjrt', num_replicas=replicas) as running:
      np.testing.assert_allclose([running.Train(1)['loss'] for _ in range(3)], wanted, rtol=1e-4)
