"""Trains, evaluates and decodes a registered experiment.

  ciklo-trainer --model=KEY --logdir=DIR [--job=ROLE[,ROLE...]] [--model_params_override='a.b:1']
                [--engine=session|pjrt] [--mesh=data=2,fsdp=2,model=2]
                [--coordinator=HOST:PORT --num_hosts=N --task=I]

Exit status: 0 finished, 2 a mistake in flags, params or data, 75 stopped by a signal, 1 otherwise.
"""

from __future__ import annotations

from collections.abc import Sequence
import contextlib
import dataclasses
import functools
import importlib
import math
import os
import sys
from typing import TYPE_CHECKING

from absl import flags
from absl import logging

from ciklo.core.base import errors
from ciklo.core.base import mesh
from ciklo.executors import placement
from ciklo.executors import process
from ciklo.executors.base import executables
from ciklo.executors.engine import choice
from ciklo.executors.jobs import profiling
from ciklo.executors.jobs import roles
from ciklo.executors.jobs import supervisor
from ciklo.executors.jobs import tracking
from ciklo.executors.session.devices import cluster_spec

if TYPE_CHECKING:
  from ciklo.core.task import experiment as experiment_lib

FLAGS = flags.FLAGS
_INSPECT = ['inspect_model', 'inspect_params', 'inspect_evaler', 'inspect_decoder']

flags.DEFINE_string('model', 'image.digits.ConvNet', 'The experiment, as <module>.<class>.')
flags.DEFINE_string('logdir', '', 'Where the run keeps its files. A run that is there continues.')
flags.DEFINE_string(
  'job',
  '',
  'Comma-separated roles: executor (the default), executor_tpu, trainer, trainer_client, '
  'controller, worker, evaler_<ds>, decoder_<ds>, evaler_once_<ds>[@step] and '
  'decoder_once_<ds>[@step].',
)
flags.DEFINE_string(
  'mode',
  'sync',
  f'sync runs the roles, and write_inference_graph exports. {", ".join(_INSPECT)} only print.',
)
flags.DEFINE_string('model_task_name', '', 'Of several tasks, the one to score, export or train.')
flags.DEFINE_multi_string('model_params_override', [], "Changes to the params, as 'a.b:1;c:2'.")
flags.DEFINE_string('model_params_file_override', '', 'A file of such changes, applied first.')
flags.DEFINE_string('data_dir', '', "The folder with the experiment's data.")
flags.DEFINE_integer(
  'executor_train_steps_per_loop', None, 'Training steps between evaluations.', 1
)
flags.DEFINE_integer('saver_max_to_keep', None, 'Sets train.save_max_to_keep.', 0)
flags.DEFINE_float(
  'saver_keep_checkpoint_every_n_hours', None, 'Sets train.save_keep_checkpoint_every_n_hours.', 0
)
flags.DEFINE_enum('engine', None, choice.ENGINES, "By default the run's own, or chosen by rule.")
flags.DEFINE_string(
  'mesh', None, 'Sets train.mesh: sizes of data, fsdp, stage, expert and model, as fsdp=4,model=2.'
)
flags.DEFINE_enum('run_locally', None, ['cpu', 'gpu', 'tpu'], 'By default GPUs, if there are any.')
flags.DEFINE_integer(
  'num_replicas', None, 'Replicas on each host. By default one a GPU, or 1.', 1, 4096
)
flags.DEFINE_integer('worker_gpus', None, 'The GPUs to train on, on each host; 0 is the CPU.', 0)
flags.DEFINE_string('tpu', '', "The TPU to train on: its name, 'local', or grpc://HOST:PORT.")
flags.DEFINE_string('cluster_spec', '', 'The workers, as worker=hostA:2222,hostB:2222.')
flags.DEFINE_string(
  'coordinator', '', 'Joins several hosts: HOST:PORT of host 0, or auto on a TPU pod or in SLURM.'
)
flags.DEFINE_integer('num_hosts', None, 'How many hosts meet at the coordinator.', 1, 1 << 16)
flags.DEFINE_integer(
  'task', None, "This host's number, or a worker's place in the cluster spec.", 0
)
flags.DEFINE_enum('loop_form', None, ['xla', 'xla_step', 'graph'], 'By default chosen by rule.')
flags.DEFINE_enum('feed', None, ['staged', 'infeed'], 'By default staged for one replica.')
flags.DEFINE_string('profile', None, "Steps to trace for TensorBoard's profiler, as FIRST:LAST.")
flags.DEFINE_float('peak_tflops', None, "One device's peak, in place of the known or timed one.")
flags.DEFINE_string('tracker', None, 'A class, as MODULE.CLASS, that is given all scalars.')
flags.DEFINE_float(
  'stall_timeout_seconds', 600, 'A job fails after this long without progress.', 0.1
)
flags.DEFINE_float('trainer_timeout_seconds', 300, 'How long side jobs wait for a dead trainer.', 0)
flags.DEFINE_float('worker_timeout_seconds', 60, 'How long to wait for a host, worker or TPU.', 1)

_FLAG_FIELDS = {
  'executor_train_steps_per_loop': 'train.tpu_steps_per_loop',
  'saver_max_to_keep': 'train.save_max_to_keep',
  'saver_keep_checkpoint_every_n_hours': 'train.save_keep_checkpoint_every_n_hours',
}


def Main() -> None:
  """The entry point of `ciklo-trainer`."""
  process.Run(functools.partial(_Run, sys.argv))


def _Run(argv: Sequence[str]) -> None:
  if {'-h', '-help', '--help', '--helpshort', '--helpfull'} & set(argv[1:]):
    print(__doc__ + FLAGS.module_help(sys.modules[__name__]).replace(f'{argv[0]}:', 'Flags:'))
    return
  watcher = supervisor.Supervisor()
  _ParseFlags(argv)
  if FLAGS.mode in _INSPECT:
    experiment = _Experiment()
    from ciklo.tools import inspection

    experiment.FollowPretrained()
    experiment = experiment.OfTask(FLAGS.model_task_name) if FLAGS.model_task_name else experiment
    print(inspection.Describe(experiment, FLAGS.mode.removeprefix('inspect_')))
    return
  if FLAGS.mode == 'write_inference_graph':
    return _WriteInferenceGraph()
  if FLAGS.mode != 'sync':
    raise errors.UserError(
      f'Ciklo has no --mode={FLAGS.mode}. Training is synchronous: use --mode=sync, which is the '
      f'default, or one of write_inference_graph, {", ".join(_INSPECT)}.'
    )
  _RunRoles(watcher)


def _ParseFlags(argv: Sequence[str]) -> None:
  try:
    if FLAGS(argv, known_only=True)[1:]:
      # The model's file may define flags of its own.
      _ImportTensorFlow()
      from ciklo import model_registry

      model_registry.ImportModule(FLAGS.model.rpartition('.')[0])
      FLAGS.unparse_flags()
      if stray := FLAGS(argv)[1:]:
        raise errors.UserError(f'unexpected argument {errors.Excerpt(stray[0])}; see --help.')
  except flags.Error as error:
    raise errors.UserError(str(error)) from None
  # A task's own `tf.logging.info` lines are shown on request, as in Lingvo.
  logging.use_absl_handler()
  if (FLAGS.logtostderr or FLAGS.alsologtostderr) and not FLAGS['verbosity'].present:
    logging.set_verbosity(logging.INFO)


def _Experiment() -> experiment_lib.Experiment:
  _ImportTensorFlow()
  from ciklo import model_registry

  experiment = model_registry.GetExperiment(
    FLAGS.model,
    '\n'.join(FLAGS.model_params_override),
    FLAGS.model_params_file_override,
    FLAGS.data_dir,
  )
  for flag, field in _FLAG_FIELDS.items():
    if FLAGS[flag].value is not None:
      experiment.Override(f'{field} : {FLAGS[flag].value}')
  if FLAGS.mesh is not None:
    experiment.task.train.mesh = str(mesh.Parse(FLAGS.mesh))
  return experiment


def _WriteInferenceGraph() -> None:
  """Exports the newest checkpoint, with the params that the flags give."""
  if not FLAGS.logdir:
    raise errors.UserError('--logdir is needed: the folder with the checkpoint to export.')
  experiment, logdir = _Experiment(), os.path.expanduser(FLAGS.logdir).rstrip('/')
  from ciklo.executors.export import writer
  from ciklo.executors.storage import checkpoints

  prefix = checkpoints.OfRun(logdir, None)
  experiment.FollowRun(logdir, trained=True)
  for name in [FLAGS.model_task_name] if FLAGS.model_task_name else experiment.task_names or ['']:
    out = f'{logdir}/inference_graphs/{name}{"/" * bool(name)}{int(prefix.rpartition("-")[2])}'
    writer.Export(experiment.OfTask(name), logdir, prefix, out, writer.Options())
    print(f'Wrote {out}')


def _Request() -> placement.Request:
  cluster = cluster_spec.Read(FLAGS.cluster_spec, os.environ)
  is_worker = cluster is not None and cluster.own_task is not None
  own_roles = roles.Parse(FLAGS.job or ('worker' if is_worker else 'executor'))
  fields = dataclasses.fields(placement.Request)[2:]
  return placement.Request(own_roles, cluster, *(getattr(FLAGS, x.name) for x in fields))


def _ImportTensorFlow() -> None:
  process.ImportTensorFlow(FLAGS.mode == 'sync' and _Request().TensorFlowHoldsTpu())
  if importlib.import_module('tensorflow').__version__.startswith('2.22.'):  # Others are untried.
    executables.Open()


def _Worker(request: placement.Request) -> supervisor.Job:
  if request.cluster is None:
    raise errors.UserError('a worker needs --cluster_spec=worker=HOST:PORT,... or TF_CONFIG.')
  _ImportTensorFlow()
  from ciklo.executors.session import worker

  task = (request.cluster.own_task or 0) if FLAGS.task is None else FLAGS.task
  return functools.partial(worker.Serve, request.cluster.workers, task, *request.LocalDevices())


def _RunRoles(watcher: supervisor.Supervisor) -> None:
  request = _Request()
  profile = None if FLAGS.profile is None else profiling.Parse(FLAGS.profile)
  if profile and not request.trains:
    raise errors.UserError('--profile traces training steps, and no role of this process trains.')
  if FLAGS.peak_tflops is not None and not (request.trains and 0 < FLAGS.peak_tflops < math.inf):
    raise errors.UserError('--peak_tflops needs a finite number above 0, and a role that trains.')
  if FLAGS.model_task_name and request.serves:
    raise errors.UserError('a worker serves all tasks, so leave out --model_task_name.')
  if FLAGS.tracker is not None and request.serves:
    raise errors.UserError('a worker has no scalars; give --tracker to the trainer.')
  request.Check()
  if request.serves:
    return watcher.Run({'worker': _Worker(request)}, FLAGS.stall_timeout_seconds)
  if not FLAGS.logdir:
    raise errors.UserError('--logdir is needed: the folder for checkpoints, scores and figures.')
  experiment = _Experiment()
  from ciklo.core.config import literals
  from ciklo.executors.jobs import context as context_lib
  from ciklo.executors.jobs import following
  from ciklo.executors.jobs import launch
  from ciklo.executors.storage import logdir

  directory = logdir.LogDir(os.path.expanduser(FLAGS.logdir))
  directory.FollowPretrained(experiment)
  place = placement.Placement(request, directory, experiment.Mesh())
  context = context_lib.Context(
    experiment,
    directory,
    launch.ForTasks(request.roles, experiment, FLAGS.model_task_name),
    request.Options(),
    place.OpenDevice,
    FLAGS.trainer_timeout_seconds,
    profile,
    FLAGS.peak_tflops,
  )
  terms = {'--model': experiment.key, '--job': FLAGS.job, 'the params': experiment.params.ToText()}
  with contextlib.ExitStack() as stack:
    if FLAGS.tracker is not None:
      params = {x.key: x.text for x in literals.Entries(terms['the params'], 'the params')}
      relay = tracking.Relay(tracking.Find(FLAGS.tracker), directory.path, params)
      context = dataclasses.replace(context, track=stack.enter_context(relay).Log)
    jobs = launch.Jobs(context)
    stack.enter_context(place.Joined(terms))
    watcher.Run(jobs if place.leads else following.Jobs(context), FLAGS.stall_timeout_seconds)


if __name__ == '__main__':
  Main()
