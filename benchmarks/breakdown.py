"""Where a step's time goes on one core, in Ciklo and in PyTorch, from their own profilers."""

import argparse
import collections
from collections.abc import Iterator, Mapping
import json
import os
import pathlib
import re
import subprocess
import tempfile

from benchmarks import speed_report
from benchmarks import timing
from benchmarks.peers import common
from benchmarks.peers import install
from ciklo.executors import process

# An op belongs to the first part whose pattern its name has.
_OF_CIKLO = {
  'copies': r':(copy|Transpose|ConcatV2|Slice|Pad|TensorList\w+)$',
  'attention': r'\.atten/|per_dim_scale',
  'products': r':(\w*MatMul\w*|\w*Conv2D\w*)$',
  'norms': 'layer_norm',
  'loss': r'\.softmax/',
  'checks': r':(L2Loss|IsFinite)$',
  'optimizer': r'^(?!.*(workload|gradients))',
  'the rest': '',
}
_OF_PYTORCH = {
  'copies': r'copy_|clone|contiguous|aten::cat|fill_|zero_',
  'attention': 'attention',
  'products': r'aten::(add|b)?mm$|convolution|rnn_layer',
  'norms': 'layer_norm',
  'loss': 'softmax|nll_loss',
  'optimizer': '(?i)adam',
  'the rest': '',
}
_HOLDERS = re.compile(r':(while|conditional|call|_?XlaRun|XlaLaunch|\w*PartitionedCall|_Recv)$')


def _Ops(trace: bytes) -> Iterator[tuple[str, float]]:
  """Yields `<name>:<type>` and the milliseconds of each op that ran, but for loops and calls."""
  from tensorflow.compiler.xla.service import hlo_pb2
  from tensorflow.tsl.profiler.protobuf import xplane_pb2

  space, names = xplane_pb2.XSpace.FromString(trace), {}
  for plane in space.planes:
    for stat in (stat for entry in plane.event_metadata.values() for stat in entry.stats):
      if plane.stat_metadata[stat.metadata_id].name == 'Hlo Proto':
        parts = {
          x.id: x for x in hlo_pb2.HloProto.FromString(stat.bytes_value).hlo_module.computations
        }
        ops = [(i, op) for i, part in parts.items() for op in part.instructions]
        callers = {i: op.metadata.op_name for _, op in ops for i in op.called_computation_ids}
        for within, op in ops:
          fused = parts[op.called_computation_ids[0]].instructions if op.opcode == 'fusion' else []
          # A fusion goes by its product, or else by the last op in it that has a name.
          named = [x for x in (*fused, op) if x.metadata.op_name]
          own = max(named[::-1], key=lambda x: x.opcode == 'dot', default=op)
          plain = op.opcode in ('while', 'conditional', 'call', 'copy') or not named
          name = own.metadata.op_name or callers.get(within, '')  # XLA's rewriting loses some.
          names[op.name] = f'{name}:{op.opcode if plain else own.metadata.op_type}'
  for plane in space.planes:
    for event in (event for line in plane.lines for event in line.events):
      name = plane.event_metadata[event.metadata_id].name
      name = names.get(name, name)
      if re.search(r':\w+$', name) and '::' not in name and not _HOLDERS.search(name):
        yield name, event.duration_ps / 1e9


def _Ciklo(workload: str) -> dict[str, float]:
  from ciklo import model_registry
  from ciklo.executors import driver

  experiment = model_registry.GetExperiment(f'benchmarks.from_arrays.{workload}')
  times = collections.defaultdict[str, float](float)
  with driver.Driver(experiment) as running, tempfile.TemporaryDirectory() as folder:
    running.Train(common.PROFILED_STEPS)
    with running.engine.Profiling(folder):
      running.Train(common.PROFILED_STEPS)
    for name, ms in _Ops(next(pathlib.Path(folder).rglob('*.xplane.pb')).read_bytes()):
      times[name] += ms / common.PROFILED_STEPS
  return times


def _ByPart(times: Mapping[str, float], patterns: Mapping[str, str]) -> dict[str, float]:
  parts = dict.fromkeys(_OF_CIKLO, 0.0)
  for name, ms in times.items():
    parts[next(part for part, pattern in patterns.items() if re.search(pattern, name))] += ms
  return parts | {'all': sum(parts.values())}


def Main() -> None:
  workloads = [x for x in speed_report.WORKLOADS if x != 'Mlp']  # Profiling would outweigh its ops.
  parser = argparse.ArgumentParser(description=__doc__)
  parser.add_argument('folder', metavar='DIR', help="where the peers' environments are kept")
  parser.add_argument('--workloads', nargs='+', choices=workloads, default=workloads)
  args = parser.parse_args()
  # On more cores, XLA's profile lacks what a large op does on other threads.
  os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
  peer = [install.Python(args.folder, 'torch'), timing.FOLDER / 'peers/train_torch.py']
  env, columns = {**os.environ, 'OMP_NUM_THREADS': '1', 'KINETO_LOG_LEVEL': '6'}, {}
  # As in Ciklo, glibc keeps freed pages. Else faulting them in can double some ops' times.
  env |= {'MALLOC_TRIM_THRESHOLD_': str(2**31 - 1), 'MALLOC_MMAP_MAX_': '0'}
  process.ImportTensorFlow()
  for workload in args.workloads:
    theirs = subprocess.check_output([*peer, workload, 'profile'], env=env).splitlines()[-1]
    columns[f'`{workload}`, Ciklo'] = _ByPart(_Ciklo(workload), _OF_CIKLO)
    columns[f'`{workload}`, PyTorch'] = _ByPart(json.loads(theirs), _OF_PYTORCH)
  rows = [['Milliseconds', *columns], ['---'] * (1 + len(columns))]
  rows += [[part, *(f'{x[part]:.1f}' for x in columns.values())] for part in [*_OF_CIKLO, 'all']]
  print('\n'.join(f'| {" | ".join(row)} |' for row in rows))


if __name__ == '__main__':
  Main()
