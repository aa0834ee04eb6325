"""Puts JAX's forms in place of some ops of a lowered function. It needs no TensorFlow."""

from collections.abc import Callable
import dataclasses
import functools
from typing import Any

import jax
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import stablehlo
from jax.interpreters import mlir
import numpy as np

from ciklo.core.base import marks
from ciklo.executors.pjrt import scatters

_DTYPES = (
  'bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 bfloat16 float16 float32 float64 '
  'complex64 complex128'
)


def Abstract(types: Any) -> list[Any]:
  """Returns JAX's description of MLIR's tensor types."""
  dtypes = {str(mlir.dtype_to_ir_type(np.dtype(x))): np.dtype(x) for x in _DTYPES.split()}
  return [jax.core.ShapedArray(tuple(x.shape), dtypes[str(x.element_type)]) for x in types]


def Substitute(context: Any, module: Any, mesh: Any) -> None:
  """Changes a module that is about to be merged, within a lowering rule of JAX's."""
  on_gpu = _OnGpu(mesh)
  for op in _Candidates(module):
    if op.name == 'stablehlo.scatter':
      # Several devices would have to exchange their rows to sort them.
      function = scatters.Repeatable(op) if on_gpu and mesh.size == 1 else None
    else:
      function = _Attention(op, mesh, on_gpu)
    if function is None:
      continue
    given = Abstract([x.type for x in op.operands])
    own = dataclasses.replace(context, avals_in=given, avals_out=None)
    with ir.InsertionPoint(op), op.location:
      new = mlir.lower_fun(function)(own, *op.operands)
      op.result.replace_all_uses_with(stablehlo.tuple(new) if len(new) > 1 else new[0])
    op.erase()


def _OnGpu(mesh: Any) -> bool:
  return mesh.devices.flat[0].platform == 'gpu'


def _Candidates(module: Any) -> list[Any]:
  found = []

  def Visit(op: Any) -> Any:
    if op.name in ('stablehlo.custom_call', 'stablehlo.scatter'):
      found.append(op)
    return ir.WalkResult.ADVANCE

  module.operation.walk(Visit)
  return found


def _Attention(op: Any, mesh: Any, on_gpu: bool) -> Callable[..., Any] | None:
  """Returns what a mark of attention stands for. Each device takes its own rows and heads."""
  name = ir.StringAttr(op.attributes['call_target_name']).value
  if name not in (marks.ATTENTION, marks.ATTENTION_GRADIENT):
    return None
  form = marks.Attention.Parse(ir.StringAttr(op.attributes['backend_config']).value)
  attend = functools.partial(
    jax.nn.dot_product_attention,
    scale=form.scale,
    is_causal=form.causal,
    local_window_size=(form.window - 1, 0) if form.window else None,
    implementation='cudnn' if on_gpu else 'xla',
  )

  def Passes(query: Any, key: Any, value: Any, mask: Any = None) -> tuple[Any, Any]:
    return jax.vjp(functools.partial(attend, mask=mask), query, key, value)

  # JAX has no public name for cuDNN's two passes. They are linked by what `vjp` keeps, which is the
  # inputs, the output and, alone in float32, the logarithms of the softmax's divisors.
  def Forward(*given: Any) -> tuple[Any, Any]:
    out, backward = Passes(*given)
    if not on_gpu:  # There the backward pass computes the weights again.
      return out, jax.lax.full((len(out), out.shape[2], out.shape[1]), 0, np.float32)
    [logs] = [x for x in jax.tree.leaves(backward) if x.dtype == np.float32]
    return out, logs

  def Backward(out: Any, logs: Any, grad: Any, *given: Any) -> Any:
    again, backward = Passes(*given)
    if on_gpu:  # Nothing then needs the second forward pass, and XLA drops it.
      backward = jax.tree.map(
        lambda x: out if x is again else logs if x.dtype == np.float32 else x, backward
      )
    return backward(grad)

  rows, _, heads, _ = (axes or None for axes in form.layout)
  spec = jax.sharding.PartitionSpec
  each, of_logs, mask = spec(rows, None, heads), spec(rows, heads), spec(rows)
  shared = functools.partial(jax.shard_map, mesh=mesh, check_vma=False)
  if name == marks.ATTENTION:
    inputs = [each, each, each, mask][: len(op.operands)]
    return shared(Forward, in_specs=tuple(inputs), out_specs=(each, of_logs))
  inputs = [each, of_logs, *[each] * 4, mask][: len(op.operands)]
  return shared(Backward, in_specs=tuple(inputs), out_specs=each)
