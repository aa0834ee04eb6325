"""The `ciklo TOOL` commands. `--help` does not import TensorFlow."""

from __future__ import annotations

import argparse
from collections.abc import Callable
import functools
import inspect
import json
import os
import sys
from typing import TYPE_CHECKING, NoReturn

from ciklo.core.base import errors
from ciklo.core.base import mesh as mesh_lib
from ciklo.executors import process
from ciklo.executors.base import failed_writes
from ciklo.executors.engine import choice
from ciklo.tools import run_commands
from ciklo.tools.sweep import command as sweep_command

if TYPE_CHECKING:
  from ciklo.core.task import experiment as experiment_lib


_SLICE = 'v5e:2x2'
_MOST_EXAMPLES = 10_000


class _Parser(argparse.ArgumentParser):
  def error(self, message: str) -> NoReturn:
    raise errors.UserError(f'{message}; see `{self.prog} --help`.')


def Main() -> None:
  """The entry point of `ciklo`."""

  def Run() -> None:
    parser = _MakeParser()
    args, rest = parser.parse_known_args()
    if 'trainer_flags' in args:  # A sweep hands them on, and leaves TensorFlow to its trainers.
      args.trainer_flags = rest
      return args.tool(args)
    # argparse takes no list of positional arguments after a flag.
    if rest and (not hasattr(args, 'inputs') or any(x.startswith('--') for x in rest)):
      parser.error(f'unrecognized arguments: {" ".join(rest)}')
    args.inputs = getattr(args, 'inputs', []) + rest
    if args.tool is not _New:
      process.ImportTensorFlow()
    args.tool(args)

  def RunAndFlush() -> None:
    with failed_writes.Explained('the output'):
      try:
        Run()
      finally:
        _Flush()

  process.Run(RunAndFlush)


def _Flush() -> None:
  try:
    sys.stdout.flush()
  except OSError:
    # Python would try again on its way out, and print the error.
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    raise


def _MakeParser() -> _Parser:
  parser = _Parser(prog='ciklo', description='Tools around ciklo-trainer, which trains.')
  tools = parser.add_subparsers(required=True, metavar='TOOL')

  def AddTool(fn: Callable[[argparse.Namespace], None]) -> _Parser:
    own = tools.add_parser(fn.__name__[1:].lower(), help=fn.__doc__, description=fn.__doc__)
    own.set_defaults(tool=fn)
    return own

  new, port, models, params, analyze, diff, preflight = map(
    AddTool, (_New, _Port, _Models, _Params, _Analyze, _Diff, _Preflight)
  )
  run_commands.Add(AddTool)
  sweep_command.Add(AddTool)
  new.add_argument('name', metavar='NAME', help='the name of the module, such as my_task')
  port.add_argument('paths', nargs='+', metavar='PATH', help='Python files, or folders of them')
  port.add_argument('--write', action='store_true', help='change the files; by default show a diff')
  port.add_argument(
    '--lingvo',
    default='',
    metavar='DIR',
    help='a checkout, from which to copy imported task folders',
  )
  port.add_argument('--check', action='store_true', help='then take a step of each experiment')
  models.add_argument('modules', nargs='*', metavar='MODULE', help='your own modules to list too')
  for tool in (params, analyze):
    tool.add_argument('model', metavar='KEY')
  for name in ('a', 'b'):
    diff.add_argument(name, metavar=name.upper(), help='a key, a log directory or a params.txt')
  which = preflight.add_mutually_exclusive_group(required=True)
  which.add_argument('--model', metavar='KEY', help='the experiment')
  which.add_argument('--all', action='store_true', help='every built-in experiment')
  preflight.add_argument('--mesh', help="as the trainer's; by default the experiment's own, if any")
  preflight.add_argument(
    '--topology', help=f'the slice, by default {_SLICE}; with a mesh also a chip, such as v5p'
  )
  preflight.add_argument('--feed', choices=['infeed', 'staged'], help="by default the engine's own")
  preflight.add_argument(
    '--engine', choices=choice.ENGINES, help='by default session, or pjrt for a mesh'
  )
  preflight.add_argument('--executor_train_steps_per_loop', type=int, metavar='N')
  preflight.add_argument('--json', action='store_true', help='print JSON, a line an experiment')
  tokenize = AddTool(_Tokenize)
  tokenize.add_argument('--model', required=True, metavar='KEY', help='the experiment')
  tokenize.add_argument(
    '--corpus_dir', default='', metavar='DIR', help='by default input.corpus_dir'
  )
  tokenize.add_argument(
    '--dataset', action='append', default=[], metavar='NAME', help="by default the schedule's"
  )
  examples = AddTool(_Examples)
  examples.add_argument('--model', required=True, metavar='KEY', help='the experiment')
  examples.add_argument('--dataset', default='', metavar='NAME', help='by default the training set')
  examples.add_argument('--count', type=int, default=3, metavar='N', help='rows, by default 3')
  for tool in (params, analyze, preflight, tokenize, examples):
    tool.add_argument('--model_params_override', action='append', default=[], metavar='TEXT')
    tool.add_argument('--model_params_file_override', default='', metavar='FILE')
    tool.add_argument('--data_dir', default='', metavar='DIR')
  return parser


def _Experiment(key: str, args: argparse.Namespace) -> experiment_lib.Experiment:
  from ciklo import model_registry

  overrides = '\n'.join(args.model_params_override)
  return model_registry.GetExperiment(
    key, overrides, args.model_params_file_override, args.data_dir
  ).FollowPretrained()


def _New(args: argparse.Namespace) -> None:
  """Writes a small task file with its test."""
  from ciklo.tools import new

  print(new.Write(args.name), end='')


def _Port(args: argparse.Namespace) -> None:
  """Rewrites imports of Lingvo, and lists the names that Ciklo lacks."""
  from ciklo.tools.port import command

  command.Run(args.paths, args.write, args.lingvo, args.check)


def _Models(args: argparse.Namespace) -> None:
  """Lists the registered experiments."""
  from ciklo import model_registry

  for module in args.modules:
    if not model_registry.ImportModule(module.removesuffix('.py')):
      raise errors.UserError(f"there is no module '{module}' in this folder or on the Python path.")
  known = model_registry.GetAllRegisteredClasses()
  for key, cls in known.items():
    summary = inspect.cleandoc(cls.__doc__ or '').partition('\n')[0]
    print(f'{key:{max(map(len, known))}}  {summary}'.rstrip())


def _Params(args: argparse.Namespace) -> None:
  """Prints an experiment's params, in the form that an overrides file takes."""
  print(_Experiment(args.model, args).params.ToText(), end='')


def _Analyze(args: argparse.Namespace) -> None:
  """Prints a model's size by layer and by variable, without allocating it."""
  from ciklo.tools import inspection

  print(inspection.Describe(_Experiment(args.model, args), 'model'))


def _Tokenize(args: argparse.Namespace) -> None:
  """Tokenises an experiment's text ahead of its runs, into a folder that they can share."""
  from ciklo.tools import tokenizing

  for line in tokenizing.Run(_Experiment(args.model, args), args.corpus_dir, args.dataset):
    print(line, flush=True)


def _Examples(args: argparse.Namespace) -> None:
  """Prints a few rows of text as the model gets them, and marks the tokens that count."""
  from ciklo.tools import examples

  if not 0 < args.count <= _MOST_EXAMPLES:
    raise errors.UserError(f'--count has to be from 1 to {_MOST_EXAMPLES:,}, not {args.count}.')
  for line in examples.Run(_Experiment(args.model, args), args.dataset, args.count):
    sys.stdout.buffer.write(f'{line}\n'.encode())


def _Diff(args: argparse.Namespace) -> None:
  """Prints the params that differ: '>' marks those of A, and '<' those of B."""
  import tensorflow as tf

  from ciklo import model_registry
  from ciklo.core.base import files
  from ciklo.core.config import literals
  from ciklo.core.config import text

  def Text(name: str) -> str:
    if not (tf.io.gfile.exists(name) or '/' in name or name.endswith('.txt')):
      return model_registry.GetExperiment(name).FollowPretrained().params.ToText()
    path = f'{name}/control/params.txt' if tf.io.gfile.isdir(name) else name
    content = files.ReadText(path, literals.MAX_CHARACTERS)
    list(literals.Entries(content, path))  # So that an error names this file.
    return content

  print(text.Diff(Text(args.a), Text(args.b)), end='')


def _Preflight(args: argparse.Namespace) -> None:
  """Compiles an experiment for a TPU slice or a mesh without either, and says whether it fits."""
  from ciklo import model_registry
  from ciklo.tools import preflight

  keys = list(model_registry.GetAllRegisteredClasses()) if args.all else [args.model]
  if args.all and args.mesh is not None:
    raise errors.UserError('--mesh is for one experiment; name it with --model.')
  if args.all and (own := [key for key in keys if _Experiment(key, args).Mesh()]):
    keys = [key for key in keys if key not in own]
    print(f'Left out for their own meshes, which need --model: {", ".join(own)}.', file=sys.stderr)
  if args.mesh is not None:
    mesh_lib.Parse(args.mesh)  # So that a mistake is put down to the flag.
  mesh = None if args.all else _Experiment(args.model, args).Mesh(args.mesh)
  wishes = choice.Wishes(args.engine, session_flag='--feed=infeed' * (args.feed == 'infeed'))
  check: Callable[[experiment_lib.Experiment], preflight.Report]
  if (choice.Asked(wishes.WithMesh(mesh)) or [choice.SESSION])[0] == choice.SESSION:
    compiler = preflight.Open(args.topology or _SLICE)
    check = functools.partial(preflight.Check, compiler=compiler, feed=args.feed or 'infeed')
  else:
    ahead = preflight.OpenAhead(args.topology or (None if mesh else _SLICE), mesh)
    check = functools.partial(preflight.CheckAhead, compiler=ahead)
  failures = []
  for key in keys:
    experiment = _Experiment(key, args)
    if args.executor_train_steps_per_loop is not None:
      experiment.Override(f'train.tpu_steps_per_loop : {args.executor_train_steps_per_loop}')
    report = check(experiment)
    print(json.dumps(report.ToJson()) if args.json else report.ToText(), flush=True)
    failures += [f'{key}: {problem}' for problem in report.problems[:1]]
  if failures:
    raise errors.UserError('\n'.join(failures))


if __name__ == '__main__':
  Main()
