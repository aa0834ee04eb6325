"""Writes Lingvo's results to `tests/vectors/mel_frontend.json` and `spectrum_augmenter.json`.

DIR/python dev/record_speech_features.py    after `benchmarks/peers/install_lingvo DIR`

Random layers cannot be compared draw by draw, so their cases hold means over many rows.
"""

import importlib
import json
import pathlib
from typing import Any

import numpy as np

_VECTORS = pathlib.Path(__file__).absolute().parents[1] / 'tests/vectors'
_FEW = {'noise_scale': 0.0, 'num_bins': 6}
# By name: the fields, and the shape of the samples.
_FRONT_ENDS: dict[str, tuple[dict[str, Any], list[int]]] = {
  'default': ({'noise_scale': 0.0}, [1, 720]),
  '8khz': ({**_FEW, 'sample_rate': 8000, 'upper_edge_hertz': 3800}, [2, 500]),
  'odd_window': ({**_FEW, 'sample_rate': 22050, 'fft_overdrive': False}, [1, 1000, 1]),
  'packets': ({**_FEW, 'frame_size_ms': 32, 'frame_step_ms': 40}, [1, 300, 4, 1]),
  'plain': ({**_FEW, 'preemph': 0.0, 'window_fn': None, 'lower_edge_hertz': 0}, [1, 721]),
  'energy': (
    {**_FEW, 'compute_energy': True, 'use_divide_stream': True, 'output_floor': 20.0},
    [1, 900],
  ),
  'normalised': (
    {**_FEW, 'per_bin_mean': [9.0, 10, 11, 12, 13, 14], 'per_bin_stddev': [0.5, 1, 2, 3, 4, 5]},
    [1, 900],
  ),
  'pad_end': ({**_FEW, 'pad_end': True}, [1, 801]),
  'stacked': ({**_FEW, 'stack_left_context': 2, 'frame_stride': 3}, [1, 1400]),
  'both_sides': (
    {**_FEW, 'stack_left_context': 1, 'stack_right_context': 2, 'frame_stride': 2, 'pad_end': True},
    [1, 700],
  ),
}
_OFF = {'freq_mask_count': 0, 'time_mask_count': 0}
_TIME = {'freq_mask_count': 0}
_AUGMENTERS: dict[str, dict[str, Any]] = {
  'default': {},
  'frequency_masks': {**_OFF, 'freq_mask_count': 2, 'freq_mask_max_bins': 3},
  'time_masks': {**_TIME, 'time_mask_count': 2, 'time_mask_max_frames': 4},
  'cut_time_masks': {**_TIME, 'time_mask_max_frames': 9, 'time_mask_max_ratio': 0.3},
  'dynamic_size': {**_TIME, 'use_dynamic_time_mask_max_frames': True, 'time_mask_max_ratio': 0.55},
  'dynamic_count': {
    **_TIME,
    'time_mask_max_frames': 3,
    'time_mask_count': 5,
    'time_masks_per_frame': 0.25,
  },
  'time_warp': {**_OFF, 'time_warp_max_frames': 4, 'time_warp_max_ratio': 0.3},
  'dynamic_warp': {**_OFF, 'time_warp_bound': 'dynamic', 'time_warp_max_ratio': 0.5},
  'frequency_warp': {**_OFF, 'freq_warp_max_bins': 2},
  'noise': {**_TIME, 'time_mask_max_frames': 6, 'use_noise': True, 'gaussian_noise': True},
  'frequency_noise': {**_OFF, 'freq_noise_max_stddev': 0.5},
  'blocks': {**_OFF, 'block_mask_prob': 0.6, 'block_mask_size': {'t': 4, 'f': 4}},
  'unstack': {'unstack': True, 'stack_height': 2, 'time_mask_max_frames': 9},
}
_FRAMES, _LENGTH, _BINS, _ROWS = 12, 10, 6, 200_000


def Main() -> None:
  tf, py_utils, frontend, augmenter = (
    importlib.import_module(f'lingvo.{name}')
    for name in ('compat', 'core.py_utils', 'tasks.asr.frontend', 'core.spectrum_augmenter')
  )
  tf.flags.FLAGS.mark_as_parsed()

  def Features(fields: dict[str, Any], x: np.ndarray) -> np.ndarray:
    with tf.Graph().as_default(), tf.Session() as session:
      tf.random.set_seed(0)
      layer = frontend.MelAsrFrontend.Params().Set(**fields).Instantiate()
      batch = py_utils.NestedMap(src_inputs=tf.constant(x), paddings=tf.zeros(x.shape[:2]))
      return session.run(layer.FPropDefaultTheta(batch).src_inputs)[..., 0]

  cases = [_Defaults(frontend.MelAsrFrontend)]
  for name, (fields, shape) in _FRONT_ENDS.items():
    found = Features(fields, np.random.RandomState(0).randint(-9000, 9000, shape, np.int16))
    cases.append({'name': name, 'params': fields, 'shape': shape, 'outputs': _Short(found)})
  found = Features({'num_bins': 6}, np.zeros([8, 160_000], np.int16))
  moments = _Short([found.mean((0, 1)), found.std((0, 1))])
  cases.append({'name': 'silence', 'params': {'num_bins': 6}, 'outputs': moments})
  _Write('mel_frontend', 'frontend.MelAsrFrontend', cases)

  # Lingvo's warps mix the last frame and bin with the zeros beyond them, so those are 0 too.
  frames, bins = np.linspace(1, 0, _LENGTH), np.linspace(1, 0, _BINS)
  row = np.pad(np.outer(frames, bins), [[0, _FRAMES - _LENGTH], [0, 0]]).astype(np.float32)
  cases = [_Defaults(augmenter.SpectrumAugmenter)]
  for name, fields in _AUGMENTERS.items():
    with tf.Graph().as_default(), tf.Session() as session:
      tf.random.set_seed(0)
      layer = augmenter.SpectrumAugmenter.Params().Set(name='layer', **fields).Instantiate()
      x = tf.tile((row if 'warp' in name else np.ones_like(row))[None, ..., None], [_ROWS, 1, 1, 1])
      paddings = 1 - tf.sequence_mask([_LENGTH] * _ROWS, _FRAMES, tf.float32)
      found = session.run(layer.FPropDefaultTheta(x, paddings)[0])[:, :_LENGTH, :, 0].astype(float)
    outputs = {
      'by_frame': [found.mean((0, 2)), found.var(0).mean(1)],
      'by_bin': [found.mean((0, 1)), found.var(0).mean(0)],
      'between_rows': found.mean((1, 2)).std(),
    }
    cases.append(
      {'name': name, 'params': fields, 'outputs': {k: _Short(v) for k, v in outputs.items()}}
    )
  _Write('spectrum_augmenter', 'spectrum_augmenter.SpectrumAugmenter', cases)


def _Defaults(cls: Any) -> dict[str, Any]:
  inherited = dict(cls.__base__.Params().IterParams())
  own = {name: value for name, value in cls.Params().IterParams() if name not in inherited}
  return {'name': 'fields', 'params': own}


def _Short(values: Any) -> Any:
  return np.round(np.asarray(values, float), 5).tolist()


def _Write(name: str, cls: str, cases: list[dict[str, Any]]) -> None:
  lines = ',\n'.join(json.dumps({'class': cls, **case}) for case in cases)
  (_VECTORS / f'{name}.json').write_text(f'[\n{lines}\n]\n')


if __name__ == '__main__':
  Main()
