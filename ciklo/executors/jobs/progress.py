"""What a job tells the person who is watching."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
import contextlib
import logging
import sys
import time

import tqdm

from ciklo.executors.base import monitor as monitor_lib
from ciklo.executors.engine import protocol
from ciklo.executors.jobs import throughput
from ciklo.executors.programs import results
from ciklo.executors.programs import training

log = logging.getLogger('ciklo')

_LINE_SECONDS = 10.0
_BAR_SECONDS = 1.0  # The bar's rates are over at least this time.
# The input is too slow if it is waited for this share of so many seconds of training.
_INPUT_SHARE = 0.1
_INPUT_SECONDS = 20.0


def DescribeScores(name: str, step: int, values: Mapping[str, float]) -> str:
  """Returns one line with the scores of a step."""
  shown = (
    f'{k} {v:,.0f}' if k == 'total_samples' else f'{k} {v:.4g}' for k, v in sorted(values.items())
  )
  return f'{name} at step {step:,}: {", ".join(shown)}'


def LogLoops(all_calls: Iterable[protocol.Call]) -> None:
  """Says which form each loop has, and why."""
  for line in dict.fromkeys(line for call in all_calls for line in call.Describe()):
    log.info('%s', line)


class InputWatch:
  """Warns once if the input holds training up."""

  def __init__(self, monitor: monitor_lib.Monitor, dataset: str) -> None:
    self._seconds, self._dataset = monitor.seconds, dataset
    self._started = self._warned = False
    self._waited = self._total = 0.0

  @contextlib.contextmanager
  def Timing(self) -> Iterator[None]:
    """Counts a device call, but for the first, which also opens the input."""
    phases = monitor_lib.Phase.INPUT, monitor_lib.Phase.TRAIN
    before = [self._seconds[phase] for phase in phases]
    yield
    if self._started:
      waited, trained = (self._seconds[phase] - x for phase, x in zip(phases, before, strict=True))
      self._waited += waited
      self._total += waited + trained
    self._started = True
    if self._total >= _INPUT_SECONDS:
      if self._waited > _INPUT_SHARE * self._total and not self._warned:
        log.warning(
          f"the device waited for the input of '{self._dataset}' {self._waited / self._total:.0%} "
          f'of the last {self._total:.0f} s of training. Prepare the examples once, ahead of '
          'training, or in parallel.'
        )
        self._warned = True
      self._waited = self._total = 0.0


class Progress:
  """A bar on a terminal. Elsewhere a plain line now and again."""

  def __init__(
    self,
    step: int,
    max_steps: int,
    loss_name: str | Sequence[str],
    meter: throughput.Meter | None = None,
  ) -> None:
    self._meter, self._tokens, self._rates = meter, throughput.Tokens(), ''
    self._max_steps = max_steps
    self._labels = {loss_name: 'loss'} if isinstance(loss_name, str) else {x: x for x in loss_name}
    self._bar = None
    if sys.stderr.isatty() and step < max_steps:
      self._bar = tqdm.tqdm(total=max_steps, initial=step, unit='step', dynamic_ncols=True)
    self._since = step, time.monotonic()
    self._means = results.Means()
    self._begun = False
    # The first rate comes after a fifth of the usual wait.
    self._last_said = {'train': time.monotonic() - 0.8 * _LINE_SECONDS}

  def Trained(
    self, step: int, means: results.Means, loops: Sequence[training.Trained] = ()
  ) -> None:
    """Takes the metrics of the call that ended at `step`, and its loops."""
    self._tokens.Add(loops)
    self._means = means if self._bar else self._means + means
    values = self._means.Values()
    known = [
      f'{label} {values[name]:.4g}' for name, label in self._labels.items() if name in values
    ]
    loss = ', '.join(known) or 'loss nan'
    if self._bar:
      seconds = time.monotonic() - self._since[1]
      if seconds >= _BAR_SECONDS or step == self._max_steps:
        self._rates = self._Rates((step - self._since[0]) / seconds)
        self._since = step, time.monotonic()
      self._bar.set_postfix_str(loss + self._rates, refresh=False)
      self._bar.update(step - self._bar.n)
    elif not self._begun and step < self._max_steps:
      log.info(f'step {step:,}/{self._max_steps:,}: {loss}')
    elif self._Due('train') or step == self._max_steps:
      rate = (step - self._since[0]) / (time.monotonic() - self._since[1])
      left = tqdm.tqdm.format_interval((self._max_steps - step) / rate)
      log.info(
        f'step {step:,}/{self._max_steps:,}: {loss}, {rate:,.1f} steps/s, {left} left'
        + self._Rates(rate)
      )
      self._since, self._means = (step, time.monotonic()), results.Means()
    self._begun = True

  def Scored(self, name: str, step: int, values: Mapping[str, float]) -> None:
    """Takes the scores of an evaluation. Those of the last step are left for the summary."""
    if step < self._max_steps and self._Due(name):
      log.info('%s', DescribeScores(name, step, values))

  def Close(self) -> None:
    """Ends the bar."""
    if self._bar:
      self._bar.close()

  def _Rates(self, steps_per_second: float) -> str:
    if self._meter is None:
      return ''
    return throughput.Describe(self._meter.Rates(steps_per_second, self._tokens.TakeMean()))

  def _Due(self, topic: str) -> bool:
    now = time.monotonic()
    if topic in self._last_said and now - self._last_said[topic] < _LINE_SECONDS:
      return False
    self._last_said[topic] = now
    return True
