"""Has the systems take turns, each in a process of its own, and prints how they did."""

from concurrent import futures
import contextlib
import multiprocessing
import pathlib
import statistics
import time
from typing import Any, NamedTuple

from benchmarks import timing
from benchmarks.accelerator import model
from ciklo.executors.base import peaks

_FREE = '--xla_gpu_deterministic_ops=false'
_MOST_APART = 0.01  # The first call's losses; further apart, the models are not the same.


class System(NamedTuple):
  """A row of the report. A peer takes its sizes and batches from Ciklo's bundle."""

  label: str
  library: str
  option: Any
  form: str = 'fused'


SYSTEMS = {
  'ciklo': System('Ciklo, fused attention', 'ciklo', ''),
  'ciklo_free': System('Ciklo, the same without repeatable kernels', 'ciklo', _FREE),
  'ciklo_documents': System('Ciklo, fused, with a mask for documents', 'ciklo', '', 'documents'),
  'ciklo_plain': System('Ciklo, plain attention', 'ciklo', '', 'plain'),
  'torch': System('PyTorch, compiled', 'torch', 'default'),
  'torch_graphs': System('PyTorch, compiled, with CUDA graphs', 'torch', 'reduce-overhead'),
  'torch_tuned': System('PyTorch, compiled with max-autotune', 'torch', 'max-autotune'),
  'jax': System('JAX', 'jax', False),
  'jax_repeatable': System("JAX, with Ciklo's options", 'jax', True),
}
USUAL = ['ciklo', 'ciklo_free', 'torch', 'torch_graphs', 'jax']
_own: list[Any] = []  # In a system's process, that system.


def Processes(count: int) -> futures.Executor:
  """Returns a pool of new interpreters, as a fork cannot use a GPU."""
  return futures.ProcessPoolExecutor(count, multiprocessing.get_context('spawn'))


def _Start(system: System, path: pathlib.Path) -> dict[str, Any]:
  from benchmarks.accelerator import bundle as bundle_lib
  from benchmarks.accelerator import systems

  bundle = bundle_lib.Read(path)
  sizes = model.Sizes(*bundle.notes['sizes'])
  batches = dict(zip(bundle.notes['fields'], bundle.arrays['stacks'], strict=True))
  given = sizes, batches['ids'], batches['labels'], system.option
  if system.library == 'torch':
    from benchmarks.accelerator import pytorch

    _own.append(pytorch.Torch(*given))
  else:
    _own.append(systems.Jax(*given) if system.library == 'jax' else systems.Ciklo(bundle, given[3]))
  return {'loss': _own[0].Run(), 'sizes': sizes, **_own[0].Describe()}


def _Time() -> float:
  _own[0].Run()  # The device's clock has followed the last system's load.
  start = time.perf_counter()
  _own[0].Run()
  return time.perf_counter() - start


def Report(folder: pathlib.Path, names: list[str], rounds: int, peak_tflops: float | None) -> None:
  """Times the systems in interleaved rounds."""
  paths = {name: folder / f'{SYSTEMS[name].form}.npz' for name in names}
  for name in (name for name in names if not paths[name].exists()):
    raise SystemExit(f'{paths[name]} is missing. Write it with `lower {folder} --systems {name}`.')
  facts, seconds = {}, {name: list[float]() for name in paths}
  with contextlib.ExitStack() as stack:
    pools = {name: stack.enter_context(Processes(1)) for name in paths}
    for name, pool in pools.items():  # One at a time, since compilers choose kernels by timing.
      facts[name] = pool.submit(_Start, SYSTEMS[name], paths[name]).result()
    for i in range(rounds):
      for name in list(pools)[:: -1 if i % 2 else 1]:
        seconds[name].append(pools[name].submit(_Time).result())
  _Print(facts, seconds, peak_tflops)
  losses = [x['loss'] for x in facts.values()]
  if not all(abs(x / losses[0] - 1) < _MOST_APART for x in losses):
    raise SystemExit('The losses differ, so the systems have not trained the same model.')


def _Print(facts: dict[str, Any], seconds: dict[str, list[float]], peak_tflops: Any) -> None:
  if len(kinds := {(x['chip'], x['sizes']) for x in facts.values()}) > 1:
    raise SystemExit(f'The systems have different devices or sizes: {kinds}.')
  [(chip, sizes)] = kinds
  peak = 1e12 * peak_tflops if peak_tflops else peaks.Of(chip)
  print(f'{chip}; {", ".join(sorted({x["by"] for x in facts.values()}))}; {sizes}\n')
  print('| System | ms a step | Tokens a second | Share of peak | First loss |')
  print('| --- ' * 5 + '|')
  for name, own in seconds.items():
    rate = sizes.steps * sizes.batch * sizes.length / statistics.median(own)
    share = f'{rate * sizes.flops_a_token / peak:.1%}' if peak else 'unknown'
    step, loss = timing.Spread([1e3 * x / sizes.steps for x in own]), facts[name]['loss']
    print(f'| {SYSTEMS[name].label} | {step} | {rate:,.0f} | {share} | {loss:.4f} |')
  if 'jax' not in facts:
    return
  print("\n| A compiled step, and its ratio to JAX's | GFLOP | GB moved | GB of scratch |")
  print('| --- ' * 4 + '|')
  for name in (name for name in facts if 'costs' in facts[name]):
    pairs = zip(facts[name]['costs'], facts['jax']['costs'], strict=True)
    cells = (f'{own / 1e9:,.2f} ({own / other:.3f})' for own, other in pairs)
    print(f'| {SYSTEMS[name].label} | {" | ".join(cells)} |')
