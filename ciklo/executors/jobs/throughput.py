"""How fast training goes, in tokens and as a share of the devices' peak."""

from collections.abc import Iterable, Mapping
import functools
import logging
import timeit

import tensorflow as tf

from ciklo.executors.base import peaks
from ciklo.executors.engine import protocol
from ciklo.executors.programs import multitask
from ciklo.executors.programs import training
from ciklo.executors.tracing import flops

log = logging.getLogger('ciklo')

TOKENS, FLOPS, SHARE = 'tokens/sec', 'flops/sec', 'share_of_peak'
_MATRIX_SIZE = 1024


@functools.cache
def _CpuPeak() -> float:
  """Times a product that is large enough for all cores. It takes some hundredths of a second."""
  # Not in NumPy, which on some processors has half the speed of TensorFlow's kernels.
  with tf.init_scope(), tf.device('CPU:0'):
    x = tf.ones([_MATRIX_SIZE] * 2)
    seconds = min(timeit.repeat(lambda: tf.matmul(x, x), number=1, repeat=4))
  return 2 * _MATRIX_SIZE**3 / seconds


class Meter:
  """Knows the work in a training step, and the most that all devices together can do."""

  def __init__(
    self, engine: protocol.Engine, trainer: multitask.Trainer, peak_tflops: float | None
  ) -> None:
    self._work = self._peak = 0.0
    try:
      work = trainer.MeanOverSteps(lambda x: flops.Count(trainer.StepOf(x).function) or 0)
      self._work = work * engine.num_replicas
    except Exception as error:  # A user's graph may hold anything, and trains all the same.
      log.warning(
        f"no share of the peak is shown, as a step's ops cannot be counted: {error!r:.200}"
      )
      return
    if not self._work:
      log.info('No share of the peak is shown: a step has no fixed number of matrix products.')
      return
    chip, count = engine.Chip(), engine.num_replicas * engine.target.mesh.size
    count = engine.hosts if chip == 'CPU' else count  # A host's CPU devices share its cores.
    if peak_tflops:
      peak, source = 1e12 * peak_tflops, 'from --peak_tflops'
    elif chip == 'CPU':
      peak, source = _CpuPeak(), 'as timed on a float32 product'
    else:
      peak, source = peaks.Of(chip) or 0, f'that of {count} {chip} in 16 bits'
    self._peak = peak * count
    log.info(
      f'A step has {self._work:.3g} FLOPs. '
      + (
        f'The peak is {self._peak:.3g} FLOP/s, {source}.'
        if peak
        else f'The peak of {chip or "these devices"} is unknown; --peak_tflops gives it.'
      )
    )

  def Rates(self, steps_per_second: float, tokens_per_step: float | None) -> dict[str, float]:
    """Returns those of TOKENS, FLOPS and SHARE that are known."""
    rates = {} if tokens_per_step is None else {TOKENS: steps_per_second * tokens_per_step}
    if self._work:
      rates[FLOPS] = steps_per_second * self._work
    if self._peak:
      rates[SHARE] = rates[FLOPS] / self._peak
    return rates


class Tokens:
  """Adds up the tokens of some steps."""

  def __init__(self) -> None:
    self._tokens = self._steps = 0

  def Add(self, loops: Iterable[training.Trained]) -> None:
    """Takes the results of one device call."""
    for loop in loops:
      if loop.tokens is not None:
        self._tokens, self._steps = self._tokens + loop.tokens, self._steps + loop.steps

  def TakeMean(self) -> float | None:
    """Returns those of a step since the last call, or None if the input counts none."""
    mean = self._tokens / self._steps if self._steps else None
    self._tokens = self._steps = 0
    return mean


def Describe(rates: Mapping[str, float]) -> str:
  """Returns what follows the loss in a line of progress."""
  tokens = f', {rates[TOKENS]:,.0f} tokens/s' if TOKENS in rates else ''
  return tokens + (f', {rates[SHARE]:.1%} of peak' if SHARE in rates else '')
