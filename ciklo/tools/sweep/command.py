"""The flags of `ciklo sweep`, and its course from the check to the results."""

import argparse
import dataclasses
import importlib.util
from typing import Any

from ciklo.core.base import errors
from ciklo.executors import process
from ciklo.tools.sweep import plan as plan_lib

_RANGES = (
  "as 'a.b : log(1e-4, 1e-1); c : choice(16, 32)'; also uniform(LOW, HIGH), int(LOW, HIGH[, STEP]) "
  'and logint(LOW, HIGH)'
)


def Add(add_tool: Any) -> None:
  """Declares the tool with `add_tool(function)`, which returns a parser."""
  parser = add_tool(_Sweep)
  parser.epilog = 'All other flags, such as --engine, are handed on to ciklo-trainer.'
  parser.allow_abbrev = False  # The trainer's --mode is not short for --model.
  parser.set_defaults(trainer_flags=[])
  add = parser.add_argument
  add('--model', required=True, metavar='KEY', help='the experiment')
  add('--logdir', required=True, metavar='DIR', help='a sweep that is there goes on')
  add('--ranges', action='append', default=[], metavar='TEXT', help=_RANGES)
  add('--ranges_file', action='append', default=[], metavar='FILE', help='a file of such ranges')
  add('--objective', required=True, metavar='JOB:SCORE', help='such as decoder_dev:accuracy')
  add('--direction', choices=['min', 'max'], help="by default as the score's name suggests")
  add('--take', choices=['last', 'best'], default='last', help="which of a trial's scores counts")
  add('--trials', required=True, type=_Whole, metavar='N', help='of all processes and starts')
  add(
    '--baseline',
    action=argparse.BooleanOptionalAction,
    default=True,
    help="give trial 0 the experiment's own values, as by default",
  )
  add('--sampler', choices=['tpe', 'random'], default='tpe', help='by default tpe')
  add('--seed', type=_Whole, default=0, metavar='N', help="the sampler's, by default 0")
  pruning = parser.add_mutually_exclusive_group().add_argument
  pruning('--prune_after', type=_Whole, default=0, metavar='STEP', help='stop no trial before it')
  pruning('--no-prune', action='store_true', help='let every trial run to its end')
  add('--model_params_override', action='append', default=[], metavar='TEXT')
  add('--model_params_file_override', default='', metavar='FILE')
  add('--data_dir', default='', metavar='DIR')


def _Whole(text: str) -> int:
  if not text.isdecimal():
    raise argparse.ArgumentTypeError(f'{text!r} is no whole number of 0 or more')
  return int(text)


def _Sweep(args: argparse.Namespace) -> None:
  """Searches ranges of params, in trials that are ordinary runs."""
  from ciklo.tools.sweep import children
  from ciklo.tools.sweep import folder as folder_lib

  if not args.trials:
    raise errors.UserError('--trials has to be at least 1.')
  if not importlib.util.find_spec('optuna'):
    raise errors.UserError("sweeps need Optuna: pip install 'ciklo[sweep]'.")
  folder = folder_lib.Folder(args.logdir)
  try:
    children.TreatSignalsAsCtrlC()
    plan = plan_lib.Plan(**children.Apart(lambda: _Check(args)))
    from ciklo.tools.sweep import results
    from ciklo.tools.sweep import running

    with running.Member(folder, plan) as member:
      results.Present(folder, plan, member.Run(args.trials))
  except KeyboardInterrupt:
    raise errors.Interrupted('Stopped. The same command goes on with the sweep.') from None


def _Check(args: argparse.Namespace) -> dict[str, Any]:
  process.ImportTensorFlow()
  from ciklo.tools.sweep import checking

  return dataclasses.asdict(checking.Check(args))
