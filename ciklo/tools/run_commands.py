"""The tools that work on a run or an export: their arguments, and what they call."""

import argparse
import contextlib
import logging
import sys
from typing import Any

from ciklo.core.base import errors

log = logging.getLogger('ciklo')
_CHECKPOINT = 'a log directory, with @STEP or @best for another than its newest; or a prefix'
_FORMATS_OF = {
  **{flag: ['saved_model'] for flag in ('freeze', 'guarantee_const')},
  **{flag: ['safetensors'] for flag in ('adapters', 'layer')},
  **{flag: ['saved_model', 'litert'] for flag in ('int8', 'examples', 'subgraph')},
  'bfloat16': ['saved_model', 'safetensors'],
}


def Add(add_tool: Any) -> None:
  """Declares the tools with `add_tool(function)`, which returns a parser."""
  export, predict, checkpoint, report = map(add_tool, (_Export, _Predict, _Checkpoint, _Report))
  export.add_argument('--logdir', required=True, metavar='DIR', help='the run')
  export.add_argument('--out', required=True, help='a new folder')
  export.add_argument(
    '--format',
    choices=['saved_model', 'litert', 'safetensors'],
    default='saved_model',
    help='for TensorFlow, by default; for phones and devices; or for `transformers`',
  )
  export.add_argument('--adapters', action='store_true', help='write them alone, for `peft`')
  export.add_argument('--layer', default='', metavar='NAME', help='write one pretrained layer')
  export.add_argument(
    '--ema',
    action=argparse.BooleanOptionalAction,
    help='take the moving averages; by default if any',
  )
  export.add_argument('--freeze', action='store_true', help='make the weights constants')
  export.add_argument('--guarantee_const', action='store_true', help='mark them for TPU serving')
  export.add_argument(
    '--bfloat16',
    nargs='?',
    const='all',
    choices=['all', 'weights'],
    help="compute in that type, or with 'weights' only store it",
  )
  export.add_argument(
    '--int8',
    nargs='?',
    const='all',
    choices=['all', 'weights'],
    help="store the weights in 8 bits; LiteRT's activations too, unless 'weights'",
  )
  export.add_argument(
    '--examples',
    nargs='+',
    metavar='INPUT',
    help='files as for predict, to calibrate and try it on; by default the training data',
  )
  export.add_argument(
    '--subgraph', action='append', metavar='NAME', help='only these, and their weights'
  )
  predict.add_argument('source', metavar='MODEL', help='an export or a log directory')
  predict.add_argument(
    'inputs',
    nargs='*',
    metavar='INPUT',
    help='files, or folders of images or recordings; by default standard input',
  )
  formats = ['text', 'jsonl', 'csv', 'tsv', 'tfrecord', 'image']
  predict.add_argument('--format', choices=formats, help='by default by suffix')
  predict.add_argument(
    '--column', default='', metavar='NAME|N', help="by default the name of the model's input"
  )
  predict.add_argument('--out', metavar='FILE', help='by default standard output')
  predict.add_argument(
    '--batch_size', type=_Positive, metavar='N', help='by default 32, or 8 recordings'
  )
  predict.add_argument('--subgraph', default='default', metavar='NAME')
  for tool in (export, predict):
    tool.add_argument('--model_task_name', default='', metavar='NAME', help='of several tasks')
    tool.add_argument('--step', metavar='N|best', help='by default the newest checkpoint')
    tool.add_argument('--model', default='', metavar='KEY', help='if the run does not name it')
    tool.add_argument('--model_params_override', action='append', default=[], metavar='TEXT')
  actions = checkpoint.add_subparsers(required=True, dest='action')
  listing = actions.add_parser('list', help="a run's checkpoints, or a checkpoint's variables")
  listing.add_argument('paths', nargs=1, metavar='PATH', help=_CHECKPOINT)
  compare = actions.add_parser('compare', help='the variables that differ')
  compare.add_argument('paths', nargs=2, metavar='PATH', help=_CHECKPOINT)
  average = actions.add_parser('average', help='writes a log directory with the mean weights')
  average.add_argument('paths', nargs='+', metavar='PATH', help=_CHECKPOINT)
  average.add_argument('--last', type=_Positive, metavar='N', help="one run's N newest")
  average.add_argument('--out', required=True, help='a new folder')
  report.add_argument('logdirs', nargs='+', metavar='DIR')
  report.add_argument('--out', default='report.html', metavar='FILE', help='by default report.html')


def _Positive(text: str) -> int:
  if not (text.isdecimal() and int(text)):
    raise argparse.ArgumentTypeError(f'{text!r} is no whole number above 0')
  return int(text)


def _Export(args: argparse.Namespace) -> None:
  """Writes a run's model as a SavedModel, for LiteRT, or as safetensors for `transformers`."""
  from ciklo import predictor
  from ciklo.tools import export_report
  from ciklo.tools import predict_inputs

  for flag, formats in _FORMATS_OF.items():
    if vars(args)[flag] and args.format not in formats:
      raise errors.UserError(f'--{flag} is for --format={" or ".join(formats)}.')
  options: Any
  if args.format == 'safetensors':
    options = predictor.SafetensorsOptions(args.ema, bool(args.bfloat16), args.adapters, args.layer)
  elif args.format == 'litert':
    options = predictor.LiteRtOptions(args.ema, args.int8, args.subgraph or ())
  else:
    form = args.freeze, args.guarantee_const, args.bfloat16, bool(args.int8)
    options = predictor.ExportOptions(args.ema, *form, args.subgraph or ())
  examples = predict_inputs.Reader(args.examples) if args.examples else None
  overrides = '\n'.join(args.model_params_override)
  about = predictor.Export(
    args.logdir,
    args.out,
    args.step,
    options,
    args.model,
    overrides,
    examples=examples,
    task_name=args.model_task_name,
  )
  averaged = ', with its moving averages' * about['ema']
  print(f'Wrote {args.out}: {about["model"]} at step {about["step"]:,}{averaged}.')
  if args.format == 'safetensors':
    merged = ', adapters merged' * (about['adapters'] and not args.adapters)
    print(f'  {about["dtype"]}{merged}: {", ".join(about["files"])}')
  for name, sides in about.get('signatures', {}).items():
    print(f'  {name}: {", ".join(sides["inputs"])} -> {", ".join(sides["outputs"])}')
  for line in export_report.Lines(about):
    print(f'  {line}')


def _Predict(args: argparse.Namespace) -> None:
  """Answers lines of text, tables, JSON Lines, images or recordings with JSON Lines."""
  from ciklo import predictor
  from ciklo.core.base import files
  from ciklo.tools import predict

  if args.out and files.IsAmong(args.out, args.inputs):
    raise errors.UserError(f'--out={args.out} would replace an input.')
  overrides = '\n'.join(args.model_params_override)
  model = predictor.Predictor(
    args.source, args.subgraph, args.step, args.model, overrides, args.model_task_name
  )
  failure = None
  with files.Publishing(args.out) if args.out else contextlib.nullcontext(_Print) as write:
    try:
      paths = args.inputs or ['-']
      total, bad = predict.Run(model, paths, args.format, args.batch_size, write, args.column)
    except predict.CutShort as error:  # The answers so far are kept.
      failure = error
  if failure:
    raise failure
  if bad:
    raise errors.UserError(f"{bad:,} of {total:,} examples are bad. Their lines have an 'error'.")
  log.info(f'Answered {total:,} examples.')


def _Print(line: Any) -> None:
  sys.stdout.buffer.write(line.encode())
  sys.stdout.buffer.flush()


def _Checkpoint(args: argparse.Namespace) -> None:
  """Lists, compares or averages checkpoints."""
  from ciklo.executors.export import folders
  from ciklo.tools import checkpoint

  if args.action == 'average':
    with folders.Filling(args.out, 'An average'):
      prefix = checkpoint.Average(args.paths, args.last, args.out.rstrip('/'))
    print(f'Wrote {prefix}')
  else:
    print((checkpoint.List if args.action == 'list' else checkpoint.Compare)(*args.paths), end='')


def _Report(args: argparse.Namespace) -> None:
  """Writes one HTML page about some runs."""
  from ciklo.core.base import files
  from ciklo.tools.report import page
  from ciklo.tools.report import reading

  files.Publish(args.out, page.Render(list(map(reading.Read, args.logdirs))))
  print(f'Wrote {args.out}')
