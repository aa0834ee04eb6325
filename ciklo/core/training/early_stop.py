"""Decisions taken from a metric's history: which step was best, and whether to stop."""

from collections.abc import Iterator, Sequence
import math
import posixpath
import re
from typing import Any, ClassVar

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base import files
from ciklo.core.config import carried
from ciklo.core.config import hyperparams
from ciklo.core.config import validation

# (step, value) pairs in rising order of the step.
History = Sequence[tuple[int, float]]


# Words of metrics' names. Those of the first kind decide, as in `top_5_accuracy_loss`.
_LOWER = (
  r'\w*loss|errors?|err|[wc]er|eer|pplx?|perplexity|xent|nll|r?mse|mae|distance|chamfer|cost|bp[bc]'
)
_HIGHER = (
  r'\w*accuracy|acc\d*|\w*bleu|chrf|rouge\w*|f1|auc|precision|recall|mcc|correlation|correct|m?iou'
)


def LowerIsBetter(metric: str) -> bool | None:
  """Returns what the name of a metric says about that, if anything."""
  words = re.findall('[a-z0-9]+', metric.lower())
  for pattern, lower in ((_LOWER, True), (_HIGHER, False)):
    if any(re.fullmatch(pattern, word) for word in words):
      return lower
  return None


def BestSteps(history: History, minimize: bool, tolerance: float = 0) -> Iterator[tuple[int, int]]:
  """Yields each step with the last one up to it that beat the best by more than `tolerance`."""
  best, best_step = math.inf, history[0][0] if history else 0
  for step, value in history:
    if (cost := value if minimize else -value) + tolerance < best:
      best, best_step = cost, step
    yield step, best_step


class MetricHistory:
  """Names one metric of one eval or decode job.

  In a run its history is that job's score files. An instance keeps one in `hist_file`, for a loop
  of your own.
  """

  # Users' tests empty this, under Lingvo's name.
  _metric_histories_map: ClassVar[dict[str, 'MetricHistory']] = {}

  @staticmethod
  def _Key(jobname: str, metric: str) -> str:
    return f'{jobname}.{metric}'

  @classmethod
  def Params(cls) -> hyperparams.Params:
    p = hyperparams.Params()
    p.Define('logdir', '', 'Outside a run, the folder that holds the folder of the job.')
    p.Define('local_filesystem', False, 'Whether to insist that this is no object store.')
    p.Define('jobname', 'eval_dev', "The job's folder: eval_<dataset> or decoder_<dataset>.")
    p.Define('metric', 'log_pplx', 'Name of the metric.')
    p.Define('minimize', True, 'Whether lower is better.')
    carried.Rare(p, 'name', 'MetricHistory', 'Marks these params for `SetLogdirInMetricHistories`.')
    carried.Rare(p, 'tfevent_file', False, "Outside a run, whether to read the job's event files.")
    return p

  @staticmethod
  def Validate(params: hyperparams.Params, owner: str, jobs: Sequence[str]) -> None:
    """Raises UserError unless `params` names one of `jobs`."""
    validation.Validator(params, owner).Choice('jobname', jobs)
    validation.Validator(params, owner).Choice('logdir', [''])

  @staticmethod
  def SetLogdirInMetricHistories(params: hyperparams.Params, logdir: str) -> None:
    """Sets `logdir` in all such params of a tree."""

    def Enter(path: str, node: Any) -> bool:
      if isinstance(node, hyperparams.Params) and getattr(node, 'name', '') == 'MetricHistory':
        node.logdir = logdir
      return True

    params.Visit(lambda *_: None, Enter)

  @classmethod
  def ConditionalAppend(cls, jobname: str, metric: str, global_step: int, value: float) -> bool:
    """Appends to the latest instance for that metric, and returns whether it has."""
    own = cls._metric_histories_map.get(cls._Key(jobname, metric))
    if own is None or own.tfevent_file:
      return False
    own.Append(global_step, value)
    return True

  def __init__(self, params: hyperparams.Params) -> None:
    self.params = p = params.Copy()
    if p.local_filesystem and '://' in p.logdir:
      validation.Validator(p, 'metric_history').Fail('logdir', 'a local folder')
    self.metric, self.minimize, self.tfevent_file = p.metric, p.minimize, p.tfevent_file
    name = 'events.out.tfevents*' if p.tfevent_file else f'{p.metric}.history.txt'
    self.hist_file = posixpath.join(p.logdir, p.jobname, name)
    self._metric_histories_map[self._Key(p.jobname, p.metric)] = self

  def Append(self, global_step: int, value: float) -> None:
    """Adds a line to `hist_file`."""
    earlier = files.ReadIfPresent(self.hist_file) or ''
    files.Publish(self.hist_file, f'{earlier}{global_step:d} {value:f}\n')

  def Read(self) -> History:
    """Returns what `hist_file` holds."""
    if self.tfevent_file:
      paths = sorted(tf.io.gfile.glob(self.hist_file))
      events = (x for path in paths for x in tf.compat.v1.train.summary_iterator(path))
      own = {
        x.step: y.simple_value for x in events for y in x.summary.value if y.tag == self.metric
      }
      return sorted(own.items())
    rows = map(str.split, (files.ReadIfPresent(self.hist_file) or '').splitlines())
    return [(int(step), float(value)) for step, value in filter(None, rows)]


class EarlyStop:
  """Stops training once a metric has not improved for a number of steps."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = hyperparams.InstantiableParams(cls)
    p.Define('name', 'EarlyStop', 'Names these params in messages.')
    p.Define('metric_history', MetricHistory.Params(), 'The metric to watch.')
    p.Define('tolerance', 0.0, 'A smaller gain than this is no improvement.')
    p.Define('window', 0, 'Stop after more than this many steps without one. 0 never stops.')
    p.Define('min_steps', 0, 'Do not stop before this step.')
    carried.Hints(p, 'A stop is logged once.', verbose=True, logging_interval=100)
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    self.params = params.Copy()
    check = validation.Validator(params, params.name)
    check.Integer('window', minimum=0)
    check.Number('tolerance')
    self.metric_history = MetricHistory(params.metric_history) if params.window else None
    self.best_step = self.last_step = 0

  def Stop(self, session: Any = None) -> bool:
    """Whether a loop of your own should stop after what `metric_history` holds."""
    p, history = self.params, self.metric_history.Read() if self.metric_history else []
    for steps in BestSteps(history, p.metric_history.minimize, p.tolerance):
      self.last_step, self.best_step = steps
    return self.PlateauSince(history) is not None

  def PlateauSince(self, history: History) -> int | None:
    """Returns the best step if training should stop after `history`, and None otherwise."""
    p = self.params
    if not p.window or not history:
      return None
    *_, (step, best_step) = BestSteps(history, p.metric_history.minimize, p.tolerance)
    return best_step if step - best_step > p.window and step >= p.min_steps else None
