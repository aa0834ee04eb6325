"""Compiles a StableHLO function for a mesh, through JAX's public interface.

Importing this does not import TensorFlow, so a lowered function runs on a machine without it.
"""

from collections.abc import Iterator
import contextlib
import importlib.metadata
import inspect
import math
import os
import pathlib
import re
import tempfile
import threading
from typing import Any, NamedTuple, Protocol

import jax
from jax.experimental.compilation_cache import compilation_cache
from jax.extend import core
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import func
from jax.interpreters import mlir

from ciklo.core.base import marks
from ciklo.core.base import mesh as mesh_lib
from ciklo.executors.base import cache
from ciklo.executors.pjrt import kernels
from ciklo.executors.pjrt import scatters

_GPU_OPTIONS = {
  'xla_gpu_deterministic_ops': True,  # No kernel adds in a varying order, or is chosen by timing.
  'xla_gpu_enable_triton_gemm': False,  # Without that timing, cuBLAS has the faster products.
}
_NAME = 'ciklo_call'
_MARK = re.compile(
  rf'stablehlo\.custom_call @{marks.LAYOUT}\((?P<value>[^)]+)\) \{{.*?backend_config = '
  r'"(?P<layout>[^"]*)".*? -> (?P<type>\S+)'
)
_settings = threading.Lock()  # JAX has one cache for the process.


class Source(NamedTuple):
  """A function to compile. Its first `written` arguments are replaced by its first results.

  Attributes:
    text: its StableHLO.
    layouts: how the mesh cuts each argument.
    written: a count.
  """

  text: str
  layouts: tuple[mesh_lib.Layout, ...]
  written: int


class Grid(Protocol):
  """The parts of a `grid.Grid` that compiling uses."""

  mesh: mesh_lib.Mesh
  jax_mesh: Any
  Sharding: Any


class CompileError(Exception):
  """XLA does not take the function."""


def Options(device: Any) -> dict[str, Any]:
  """Returns the options of XLA for a device, but for those that the user's XLA_FLAGS set."""
  given = re.findall(r'--(\w+)', os.environ.get('XLA_FLAGS', ''))
  own = _GPU_OPTIONS if device.platform == 'gpu' else {}
  return {name: value for name, value in own.items() if name not in given}


def Key(source: Source, mesh: Any) -> str:
  """Returns the name of a compiled function in the cache. JAX checks its own key as well."""
  devices = [(x.platform, x.device_kind, x.id, x.process_index) for x in mesh.devices.flat]
  versions = mesh.devices.flat[0].client.platform_version, importlib.metadata.version('jaxlib')
  flags = [os.environ.get(name) for name in ('XLA_FLAGS', 'LIBTPU_INIT_ARGS')]
  code = Options(mesh.devices.flat[0]), inspect.getsource(kernels), inspect.getsource(scatters)
  parts = source[1:], dict(mesh.shape), devices, versions, flags, code, cache.Processor()
  return cache.Key('compiled', source.text.encode(), *parts)


def Compile(source: Source, grid: Grid, entry: bytes | None = None) -> tuple[Any, bytes | None]:
  """Returns the executable, from an earlier `entry` if that fits, and otherwise a new entry."""
  with jax.enable_x64(True):  # The step count and the seeds are int64.
    try:
      lowered = _Lowered(source._replace(text=_Constrained(source.text, grid.mesh)), grid)
      with _settings, tempfile.TemporaryDirectory() as name, _Caching(name):
        folder = pathlib.Path(name)
        known, _, content = (entry or b'').partition(b'\n')
        if re.fullmatch(rb'[\w-]+', known):
          (folder / known.decode()).write_bytes(content)
        compiled = lowered.compile(Options(grid.jax_mesh.devices.flat[0]))
        new = [x for x in folder.glob(f'jit_{_NAME}-*-cache') if x.name != known.decode()]
        return compiled, new[0].name.encode() + b'\n' + new[0].read_bytes() if new else None
    # By the last, JAX refuses attention that this GPU's kernel lacks.
    except (jax.errors.JaxRuntimeError, ir.MLIRError, NotImplementedError) as error:
      raise CompileError(str(error)) from None


def LargestDraw(text: str) -> int:
  """Returns the most values that one op of a function takes from XLA's own generator."""
  shapes = re.findall(r'rng_bit_generator.*-> \(tensor<\w+>, tensor<((?:\d+x)*)', text)
  return max((math.prod(map(int, x.split('x')[:-1])) for x in shapes), default=0)


def _Constrained(text: str, mesh: mesh_lib.Mesh) -> str:
  """Turns the marks of `sharding.Constrain` into the constraints of XLA's partitioner, Shardy."""
  axes = ', '.join(f'"{axis}"={size}' for axis, size in mesh.sizes.items())

  def Constraint(mark: re.Match[str]) -> str:
    dims = mark['layout'].split(';')[:-1]
    cuts = ', '.join('{' + ', '.join(f'"{x}"' for x in dim.split('+') if x) + '}' for dim in dims)
    return f'sdy.sharding_constraint {mark["value"]} <mesh<[{axes}]>, [{cuts}]> : {mark["type"]}'

  return _MARK.sub(Constraint, text)


def _Lowered(source: Source, grid: Grid) -> Any:
  with mlir.make_ir_context():
    signature = ir.SymbolTable(ir.Module.parse(source.text).operation)['main'].type
    if not all(x.has_static_shape for x in signature.results):
      raise CompileError('the shape of an output depends on the data')
    arguments, results = map(kernels.Abstract, (signature.inputs, signature.results))

  def Inline(context: Any, *values: Any) -> Any:
    module, outer = ir.Module.parse(source.text), context.module_context
    types = ir.SymbolTable(module.operation)['main'].type.results
    kernels.Substitute(context, module, grid.jax_mesh)
    name = mlir.merge_mlir_modules(outer.module, 'loops', module, dst_symtab=outer.symbol_table)
    return func.CallOp(types, ir.FlatSymbolRefAttr.get(name), list(values)).results

  primitive = core.Primitive(_NAME)
  primitive.multiple_results = True
  primitive.def_abstract_eval(lambda *_: results)
  mlir.register_lowering(primitive, Inline)

  def Call(*values: Any) -> Any:
    return primitive.bind(*values)

  Call.__name__ = _NAME
  layouts = list(map(grid.Sharding, source.layouts))
  whole = [grid.Sharding(())] * (len(results) - source.written)
  function = jax.jit(
    Call,
    in_shardings=layouts,
    out_shardings=layouts[: source.written] + whole,
    donate_argnums=range(source.written),
    keep_unused=True,
  )
  return function.lower(*(jax.ShapeDtypeStruct(x.shape, x.dtype) for x in arguments))


@contextlib.contextmanager
def _Caching(folder: str) -> Iterator[None]:
  """Points JAX's cache, which has no checksums and is not written atomically, at a folder."""
  own = {
    'jax_enable_compilation_cache': True,
    'jax_compilation_cache_dir': folder,
    'jax_compilation_cache_max_size': -1,
    'jax_persistent_cache_enable_xla_caches': 'none',
    'jax_persistent_cache_min_compile_time_secs': 0,
    'jax_persistent_cache_min_entry_size_bytes': -1,
  }
  before = {name: jax.config.values[name] for name in own}

  def Set(values: dict[str, Any]) -> None:
    for name, value in values.items():
      jax.config.update(name, value)
    compilation_cache.reset_cache()

  Set(own)
  try:
    yield
  finally:
    Set(before)
