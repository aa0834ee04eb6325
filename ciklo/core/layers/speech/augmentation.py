"""SpecAugment: masks, warps and noise on a spectrogram."""

from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base import errors
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import carried
from ciklo.core.config import hyperparams
from ciklo.core.model import base_layer
from ciklo.core.state import randomness
from ciklo.core.state import step_context
from ciklo.core.tensors import padding
from ciklo.core.tensors import shapes

# The fields that may be a list, with a value for each of `domain_ids`.
_BY_DOMAIN = (
  'block_mask_prob',
  'block_mask_size',
  'freq_mask_count',
  'freq_mask_max_bins',
  'freq_noise_max_stddev',
  'freq_warp_max_bins',
  'time_mask_count',
  'time_mask_max_frames',
  'time_mask_max_ratio',
  'time_masks_per_frame',
  'time_warp_bound',
  'time_warp_max_frames',
  'time_warp_max_ratio',
  'use_dynamic_time_mask_max_frames',
)


class SpectrumAugmenter(base_layer.BaseLayer):
  """Hides and bends parts of each spectrogram in training (Park et al., 2019 and 2020).

  The order is: frequency warp, time warp, frequency noise, time masks, frequency masks, blocks.
  A mask writes zeros, so the features should have a mean near 0.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('freq_mask_max_bins', 15, 'A frequency mask is narrower than this many bins.')
    p.Define('freq_mask_count', 1, 'Frequency masks in each row.')
    p.Define(
      'use_dynamic_time_mask_max_frames',
      False,
      "Whether a row's length times time_mask_max_ratio stands for time_mask_max_frames.",
    )
    p.Define('time_mask_max_frames', 50, 'A time mask is shorter than this many frames.')
    p.Define('time_mask_count', 1, 'Time masks in each row; the most, with time_masks_per_frame.')
    p.Define('time_mask_max_ratio', 1.0, 'A time mask is cut to this share of its row.')
    p.Define('time_masks_per_frame', 0.0, 'If above 0, a row has this many masks for each frame.')
    p.Define('block_mask_prob', 0.0, 'Each row draws its chance to lose a block from 0 to this.')
    p.Define('block_mask_size', {'t': 32, 'f': 32}, "A block's frames `t` and bins `f`.")
    p.Define('freq_warp_max_bins', 0, 'The frequency warp moves a bin by at most this many.')
    p.Define(
      'time_warp_bound',
      'static',
      "With 'dynamic', a row's length times time_warp_max_ratio stands for time_warp_max_frames.",
    )
    p.Define('time_warp_max_frames', 0, 'The time warp moves a frame by at most this many.')
    p.Define('time_warp_max_ratio', 0.0, 'That move is cut to this share of the row; 0 is no warp.')
    p.Define('use_noise', False, 'Whether time masks hold normal noise in place of zeros.')
    p.Define('gaussian_noise', False, "Whether that noise's deviation is 1, and not 0.1 to 0.2.")
    p.Define(
      'freq_noise_max_stddev',
      0.0,
      'Each bin gets a normal gain around 1, whose deviation each row draws from 0 to this.',
    )
    p.Define('freq_noise_warmup_steps', 0, 'Steps over which that bound rises from 0.')
    p.Define('unstack', False, 'Whether to take stacked frames apart, and stack them again after.')
    p.Define('stack_height', 3, 'Frames in a stack, for unstack.')
    p.Define(
      'domain_ids',
      [0],
      'With several, a size, count or ratio may be a list with a value for each, and frames of '
      'other domains stay as they are.',
    )
    carried.Hints(p, 'All seeds are stateless.', use_input_dependent_random_seed=False)
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    if not (count := len(self.check.Integers('domain_ids', minimum=-(2**31)))):
      self.check.Fail('domain_ids', 'a list with an id')
    lists = {name: p.Get(name) for name in _BY_DOMAIN if isinstance(p.Get(name), (list, tuple))}
    for name in (name for name, values in lists.items() if len(values) != count):
      self.check.Fail(name, f'one value, or a list with one for each of domain_ids, {p.domain_ids}')
    if count == 1:
      p.Set(**{name: value for name, (value,) in lists.items()})
      self._CheckFields()
      return
    plain = hyperparams.CopyFieldsTo(p, SpectrumAugmenter.Params(), 'name', True)
    each = [{name: values[i] for name, values in lists.items()} for i in range(count)]
    self.CreateChildren('domains', [plain.Copy().Set(domain_ids=[0], **own) for own in each])

  @property
  def augment_weight(self) -> tf.Tensor:
    """The share of freq_noise_warmup_steps that is done."""
    if not (steps := self.params.freq_noise_warmup_steps):
      return tf.constant(1.0)
    return tf.minimum(_Float(step_context.GetGlobalStep()) / steps, 1)

  def _CheckFields(self) -> None:
    p, check = self.params, self.check
    for field in (
      'freq_mask_max_bins',
      'freq_mask_count',
      'time_mask_max_frames',
      'time_mask_count',
      'freq_warp_max_bins',
      'time_warp_max_frames',
      'freq_noise_warmup_steps',
    ):
      p.Set(**{field: check.Integer(field, minimum=0)})
    for field in ('time_mask_max_ratio', 'block_mask_prob', 'time_warp_max_ratio'):
      check.Number(field, 0, 1)
    for field in ('use_dynamic_time_mask_max_frames', 'use_noise', 'gaussian_noise', 'unstack'):
      check.Choice(field, [False, True])
    check.Number('time_masks_per_frame')
    check.Number('freq_noise_max_stddev')
    check.Choice('time_warp_bound', ['static', 'dynamic'])
    p.stack_height = check.Integer('stack_height')
    block = p.block_mask_size
    if not (
      isinstance(block, dict)
      and block.keys() == {'t', 'f'}
      and all(isinstance(size, int) and size > 0 for size in block.values())
    ):
      check.Fail('block_mask_size', "two whole numbers above 0, such as {'t': 32, 'f': 32}")
    if p.time_warp_max_frames and not p.time_warp_max_ratio:
      check.Fail('time_warp_max_ratio', 'above 0 for time_warp_max_frames to have an effect')
    if p.gaussian_noise and not p.use_noise:
      check.Fail('use_noise', 'True for gaussian_noise to have an effect')

  def FProp(
    self, theta: NestedMap, inputs: tf.Tensor, paddings: tf.Tensor, domain_ids: Any = None
  ) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the changed inputs, with zeros in the padding, and `paddings`.

    In evaluation the inputs come back as they are.

    Args:
      theta: the layer has no weights.
      inputs: [batch, time, bins, channels].
      paddings: [batch, time].
      domain_ids: [batch, time or 1]. With one domain, all frames are in it whatever this says.
    """
    p = self.params
    if self.do_eval:
      return inputs, paddings
    inputs = shapes.HasRank(inputs, 4)
    if len(p.domain_ids) > 1:
      return self._ByDomain(inputs, paddings, domain_ids), paddings
    x = padding.ZeroPaddedRows(paddings, inputs)
    x, own = self.UnstackFeatures(x, paddings) if p.unstack else (x, paddings)
    x = tf.reshape(self._Augmented(x, padding.LengthsFromPaddings(own)), shapes.GetShape(inputs))
    return padding.ZeroPaddedRows(paddings, x), paddings

  def UnstackFeatures(
    self, src_inputs: tf.Tensor, src_paddings: tf.Tensor
  ) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns both with `stack_height` times the frames, each with that share of the bins."""
    height, (batch, time, bins, channels) = self.params.stack_height, shapes.GetShape(src_inputs)
    if bins % height:
      self.check.Fail('stack_height', f'a divisor of the {bins} features of a frame')
    frames = tf.reshape(src_inputs, [batch, time * height, bins // height, channels])
    return frames, tf.repeat(src_paddings, height, 1)

  def _ByDomain(self, x: tf.Tensor, paddings: tf.Tensor, domain_ids: Any) -> tf.Tensor:
    if domain_ids is None:
      raise errors.UserError(
        f'{self.path} has several domain_ids, so FProp needs those of the rows.'
      )
    ids = tf.reshape(tf.cast(domain_ids, tf.int32), [shapes.GetShape(x)[0], -1, 1, 1])
    out = padding.ZeroPaddedRows(paddings, x)
    for number, domain in zip(self.params.domain_ids, self.domains, strict=True):
      out = tf.where(tf.equal(ids, int(number)), domain.FProp(NestedMap(), x, paddings)[0], out)
    return out

  def _Augmented(self, x: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
    p = self.params
    batch, time, bins, _ = shapes.GetShape(x)
    all_bins = tf.fill([batch], bins)
    if p.freq_warp_max_bins:
      x = self._Warped(x, 2, all_bins, p.freq_warp_max_bins, 1.0)
    most = None if p.time_warp_bound == 'dynamic' else p.time_warp_max_frames
    if most != 0 and p.time_warp_max_ratio:
      x = self._Warped(x, 1, lengths, most, p.time_warp_max_ratio)
    if p.freq_noise_max_stddev:
      x *= tf.cast(self._Gains(batch, bins), x.dtype)[:, None, :, None]
    most = None if p.use_dynamic_time_mask_max_frames else p.time_mask_max_frames
    if most != 0 and p.time_mask_max_ratio and p.time_mask_count:
      masks = self._Masks(time, lengths, p.time_mask_count, most, p.time_mask_max_ratio)
      if p.time_masks_per_frame:
        wanted = p.time_masks_per_frame * _Float(lengths)
        masks &= (_Float(tf.range(p.time_mask_count)) < wanted[:, None])[..., None]
      filler = tf.cast(self._Noise(batch, time, bins), x.dtype)[..., None] if p.use_noise else None
      x = padding.ApplyPadding(tf.reduce_any(masks, 1)[:, :, None, None], x, filler)
    if p.freq_mask_max_bins and p.freq_mask_count:
      masks = self._Masks(bins, all_bins, p.freq_mask_count, p.freq_mask_max_bins, 1.0)
      x = padding.ApplyPadding(tf.reduce_any(masks, 1)[:, None, :, None], x)
    return padding.ApplyPadding(self._Blocks(*shapes.GetShape(x)), x) if p.block_mask_prob else x

  def _Uniform(self, *shape: Any) -> tf.Tensor:
    return randomness.UniformByRow(list(shape), self.NextSeed)

  def _Masks(
    self, size: Any, lengths: tf.Tensor, count: int, most: int | None, ratio: float
  ) -> tf.Tensor:
    """Returns bool [batch, count, size]: spans that lie within `lengths` [batch]."""
    batch, lengths = shapes.GetShape(lengths)[0], _Float(lengths)[:, None]
    widths = tf.floor(self._Uniform(batch, count) * (most or lengths * ratio))
    widths = tf.minimum(widths, tf.maximum(tf.floor(lengths * ratio), 1))
    starts = tf.floor(self._Uniform(batch, count) * (lengths - widths + 1))
    offsets = _Float(tf.range(size)) - starts[..., None]
    return (offsets >= 0) & (offsets < widths[..., None])

  def _Warped(
    self, x: tf.Tensor, axis: int, lengths: tf.Tensor, most: int | None, ratio: float
  ) -> tf.Tensor:
    """Moves one inner point of each row along `axis`, and stretches both sides to follow."""
    batch, lengths = shapes.GetShape(x)[0], _Float(lengths)[:, None]
    bound, draws = tf.floor(lengths * ratio), self._Uniform(batch, 1)
    if most:
      shift = tf.clip_by_value(tf.floor(draws * (2 * most + 1)) - most, -bound, bound)
    else:
      shift = _Float(tf.cast((2 * draws - 1) * bound, tf.int32))
    origin = 1 + tf.floor(self._Uniform(batch, 1) * tf.nn.relu(lengths - 2))
    goal = tf.maximum(tf.minimum(origin + shift, lengths - 1), 1)
    places = _Float(tf.range(shapes.GetShape(x)[axis]))
    later = origin + (places - goal) * (lengths - origin) / tf.maximum(lengths - goal, 1)
    sources = tf.where(places < goal, places * origin / goal, later)
    sources = tf.nn.relu(tf.minimum(sources, lengths - 1))
    below, above = (
      tf.gather(x, tf.cast(rounded(sources), tf.int32), axis=axis, batch_dims=1)
      for rounded in (tf.floor, tf.math.ceil)
    )
    share = tf.cast(sources - tf.floor(sources), x.dtype)
    return below + (above - below) * tf.expand_dims(share, 3 - axis)[..., None]

  def _Gains(self, batch: Any, bins: Any) -> tf.Tensor:
    """Returns [batch, bins]."""
    p = self.params
    deviation = self._Uniform(batch, 1) * p.freq_noise_max_stddev
    if p.freq_noise_warmup_steps:
      deviation *= self.augment_weight
    return 1 + deviation * randomness.Normal([batch, bins], self.NextSeed())

  # These two draw with time as the first axis, so that more padding only adds draws at the end.

  def _Noise(self, batch: Any, time: Any, bins: Any) -> tf.Tensor:
    """Returns [batch, time, bins]."""
    noise = tf.transpose(randomness.Normal([time, batch, bins], self.NextSeed()), [1, 0, 2])
    return noise if self.params.gaussian_noise else noise * (0.1001 + 0.1 * self._Uniform(1, 1, 1))

  def _Blocks(self, batch: Any, time: Any, bins: Any, channels: Any) -> tf.Tensor:
    """Returns bool [batch, time, bins, channels]. Each channel of a bin counts towards `f`."""
    p = self.params
    frames, width, features = p.block_mask_size['t'], p.block_mask_size['f'], bins * channels
    chances = self._Uniform(batch, 1, 1) * p.block_mask_prob
    draws = randomness.Uniform([-(-time // frames), batch, -(-features // width)], self.NextSeed())
    lost = tf.gather(tf.transpose(draws, [1, 0, 2]) < chances, tf.range(time) // frames, axis=1)
    lost = tf.gather(lost, tf.range(features) // width, axis=2)
    return tf.reshape(lost, [batch, time, bins, channels])


def _Float(x: tf.Tensor) -> tf.Tensor:
  return tf.cast(x, tf.float32)
