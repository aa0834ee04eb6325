"""Holds a sweep's flags to its experiment, before any trial starts. This imports TensorFlow."""

import argparse
from collections.abc import Iterator, Sequence
import contextlib
import itertools
import logging
import math

from absl import flags
import tensorflow as tf

from ciklo import model_registry
from ciklo.core.base import errors
from ciklo.core.base import files
from ciklo.core.config import literals
from ciklo.core.state import as_eager
from ciklo.core.state import variables
from ciklo.core.task import experiment as experiment_lib
from ciklo.core.task import program
from ciklo.core.training import early_stop
from ciklo.executors.jobs import launch
from ciklo.executors.jobs import roles as roles_lib
from ciklo.executors.storage import checkpoints
from ciklo.tools.sweep import plan as plan_lib
from ciklo.tools.sweep import ranges as ranges_lib

log = logging.getLogger('ciklo')

# The trainer applies these flags after all overrides.
_FLAG_OF_FIELD = {
  'task.train.tpu_steps_per_loop': 'executor_train_steps_per_loop',
  'task.train.save_max_to_keep': 'saver_max_to_keep',
  'task.train.save_keep_checkpoint_every_n_hours': 'saver_keep_checkpoint_every_n_hours',
  'task.train.mesh': 'mesh',
}
_REFUSED_FLAGS = {
  '': "the trainer's flags stand among its own",
  'mode': 'a trial trains',
  **dict.fromkeys(['model', 'logdir'], 'it has that flag itself, with two dashes'),
  **dict.fromkeys(
    ['coordinator', 'num_hosts', 'task'], 'each process of a sweep runs trials of its own'
  ),
}
# How many values of the other ranges a value is tried with, if it fails beside their own.
_MOST_COMPANIONS = 16


def Check(args: argparse.Namespace) -> plan_lib.Plan:
  """Returns the sweep that the command's flags describe."""
  checkpoints.CheckPath(args.logdir)
  given = _TrainerFlags(args.trainer_flags)
  ranges = _Ranges(args)
  if args.model_params_file_override:
    files.Stamp(args.model_params_file_override)  # Each trial reads it, so it may be no pipe.
  model_registry.GetClass(args.model)
  try:  # Its file may define flags of its own.
    flags.FLAGS(['', *args.trainer_flags], known_only=True)
  except flags.Error as error:
    raise errors.UserError(str(error)) from None
  experiment = _Experiment(args, {})
  job, score = _Objective(args.objective, experiment, given)
  direction = _Direction(args.direction, score)
  with _Quiet():
    own = _OwnValues(args, ranges, given)
    _BuildSamples(args, ranges)
  overrides = [f'--model_params_override={x}' for x in args.model_params_override]
  if args.model_params_file_override:
    overrides.append(f'--model_params_file_override={args.model_params_file_override}')
  return plan_lib.Plan(
    model=args.model,
    params=experiment.params.ToText(),
    spans={one.key: str(one) for one in ranges},
    own=own,
    job=job,
    score=score,
    direction=direction,
    take=args.take,
    baseline=args.baseline,
    sampler=args.sampler,
    seed=args.seed,
    prune_after=None if args.no_prune else args.prune_after,
    overrides=overrides,
    flags=[*[f'--data_dir={args.data_dir}'] * bool(args.data_dir), *args.trainer_flags],
  )


def _TrainerFlags(words: Sequence[str]) -> dict[str, str]:
  """Returns the value of each flag, which for a switch means nothing."""
  given = {}
  for word, following in itertools.pairwise([*words, '']):
    if word.startswith('-'):
      name, has_value, value = word.lstrip('-').partition('=')
      if name in _REFUSED_FLAGS:
        raise errors.UserError(
          f'a sweep takes no {word.partition("=")[0]}: {_REFUSED_FLAGS[name]}.'
        )
      given[name] = value if has_value else following
  return given


def _Ranges(args: argparse.Namespace) -> list[ranges_lib.Range]:
  sources = [(files.ReadText(x, ranges_lib.MAX_CHARACTERS), x) for x in args.ranges_file]
  if ranges := ranges_lib.Parse([*sources, *((text, '') for text in args.ranges)]):
    return ranges
  raise errors.UserError(
    f'{args.ranges_file[0] + " has" if args.ranges_file else "there is"} no range to sweep. Give '
    "one, as in --ranges='train.learning_rate : log(1e-4, 1e-1)'."
  )


def _Experiment(args: argparse.Namespace, values: ranges_lib.Values) -> experiment_lib.Experiment:
  overrides = '\n'.join([*args.model_params_override, ranges_lib.Overrides(values)])
  return model_registry.GetExperiment(
    args.model, overrides, args.model_params_file_override, args.data_dir
  ).FollowPretrained()


def _Objective(
  text: str, experiment: experiment_lib.Experiment, given: dict[str, str]
) -> tuple[str, str]:
  """Returns the job and the score. Only a trial can tell which scores a job has."""
  roles = given.get('job') or 'executor'
  parsed = launch.ForTasks(roles_lib.Parse(roles), experiment, given.get('model_task_name', ''))
  if not any(role.trains for role in parsed):
    raise errors.UserError(f'--job={roles} has no role that trains, which a trial needs.')
  schedules = any(role.kind is roles_lib.Kind.EXECUTOR for role in parsed)
  jobs = [role.folder for role in parsed if role.dataset] + [
    f'{"decoder" if issubclass(p.cls, program.DecodeProgram) else "eval"}_{p.dataset_name.lower()}'
    for p in experiment.ScoringPrograms()
    if schedules or p not in experiment.schedule.eval_programs
  ]
  if not jobs:
    raise errors.UserError(f'with --job={roles}, {experiment.key} scores no data set.')
  job, _, score = (part.strip() for part in text.partition(':'))
  if job.lower() not in jobs or not score:
    raise errors.UserError(
      f'--objective is {errors.Excerpt(text)}; it has to be JOB:SCORE, such as eval_dev:loss. The '
      f'jobs of {experiment.key} are {", ".join(dict.fromkeys(jobs))}.'
    )
  if '_test' in job.lower():
    log.warning('choosing by %s makes its score too good. Choose on Dev, if there is one.', job)
  return job.lower(), score


def _Direction(given: str | None, score: str) -> str:
  usual = {True: 'min', False: 'max', None: None}[early_stop.LowerIsBetter(score)]
  if given and usual not in (None, given):
    log.warning('--direction=%s looks for what is usually the worst %s.', given, score)
  if direction := given or usual:
    return direction
  raise errors.UserError(f"say whether a lower '{score}' is better: --direction=min or max.")


def _OwnValues(
  args: argparse.Namespace, ranges: Sequence[ranges_lib.Range], given: dict[str, str]
) -> dict[str, str]:
  """Returns the experiment's value for each range, and checks that each sets fields of its own."""

  def Fields(values: ranges_lib.Values) -> dict[str, str]:
    text = _Experiment(args, values).params.ToText()
    return {entry.key: entry.text for entry in literals.Entries(text)}

  base, own, owners = Fields({}), {}, dict[tuple[str, ...], str]()
  for one in ranges:
    results = {}
    for text in one.Samples():
      try:
        results[text] = Fields({one.key: text})
      except errors.UserError as error:
        fractions = one.size == math.inf and 'takes a whole number' in str(error)
        hint = ' Use int or logint.' * fractions
        raise errors.UserError(f"the range of '{one.key}': {error}{hint}") from None
    fields = sorted(set().union(*results.values()))
    varied = tuple(x for x in fields if len({result.get(x) for result in results.values()}) > 1)
    for flag in (_FLAG_OF_FIELD[x] for x in varied if _FLAG_OF_FIELD.get(x) in given):
      raise errors.UserError(f"--{flag} would override the range of '{one.key}'; keep one.")
    if not varied:
      raise errors.UserError(
        f"all values in the range of '{one.key}' give the same params: they mean the same, or a "
        'flag or another override decides that field.'
      )
    if owners.setdefault(varied, one.key) != one.key:
      raise errors.UserError(f"'{owners[varied]}' and '{one.key}' are one field; keep one range.")
    same = (text for text, result in results.items() if result == base)
    shown = base.get(varied[0], '')
    own[one.key] = next(same, 'None' if shown == 'NoneType' else shown)
  return own


def _BuildSamples(args: argparse.Namespace, ranges: Sequence[ranges_lib.Range]) -> None:
  """Builds the model and its learners, without weights, at each end and for each choice.

  A number of heads may fit only some of the swept widths, so a value that fails beside the
  experiment's own is tried beside the other ranges' too.
  """
  if args.baseline:
    _Build(args, {})
  for one in ranges:
    others = {x.key: x.Samples() for x in ranges if x is not one}
    rows = itertools.islice(itertools.product(*others.values()), _MOST_COMPANIONS * bool(others))
    companions = [dict(zip(others, row, strict=True)) for row in rows]
    for value in ({one.key: text} for text in one.Samples()):
      fault = _Fault(args, value)
      if fault and all(_Fault(args, value | x) for x in companions):
        raise errors.UserError(f"the range of '{one.key}' has {value[one.key]}, but {fault}")


def _Build(args: argparse.Namespace, values: ranges_lib.Values) -> None:
  experiment, graph = _Experiment(args, values), tf.Graph()
  experiment.Validate()
  with graph.as_default(), variables.Store(graph).Scope(), as_eager.Scope():
    for dataset in experiment.training_sets:
      _ = experiment.Task(dataset).Instantiate().learners  # They are built when first read.


def _Fault(args: argparse.Namespace, values: ranges_lib.Values) -> str:
  try:
    _Build(args, values)
  except errors.CikloError as error:
    return str(error)
  except Exception as error:  # Task files check their params with asserts.
    return f'building the model raises {error!r}.'
  return ''


@contextlib.contextmanager
def _Quiet() -> Iterator[None]:
  """What a model has to say of its params, its trials will say."""
  logging.disable(logging.WARNING)
  try:
    yield
  finally:
    logging.disable(logging.NOTSET)
