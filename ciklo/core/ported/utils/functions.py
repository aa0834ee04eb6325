"""Lingvo's ways to define a graph function. Here each is a plain call, with its own gradient."""

from collections.abc import Callable, Sequence
import contextlib
import functools
import types
from typing import Any

import tensorflow as tf

from ciklo.core.base import errors
from ciklo.core.ported.utils import nests
from ciklo.core.state import accumulator
from ciklo.core.state import step_context


def _WithGradient(xs: Sequence[Any], ys: Any, gradient: Callable[[Any], Sequence[Any]]) -> Any:
  """Returns the nest `ys`, whose gradients `dys` give `xs` the gradients `gradient(dys)`."""
  values = [tf.stop_gradient(y) for y in nests.Flatten(ys)]

  @tf.custom_gradient
  def Attach(*unused: tf.Tensor) -> tuple[list[tf.Tensor], Callable[..., Any]]:
    def Backward(*dys: Any) -> list[Any]:
      return list(gradient(nests.Pack(ys, nests.ConvertNoneGradientToZeros(values, list(dys)))))

    return list(map(tf.identity, values)), Backward

  return nests.Pack(ys, Attach(*map(tf.convert_to_tensor, xs)))


class DefinedFunction:
  """A function of one nest like `fwd_sig`, or of nothing.

  `bak(xs, ys, dys)` replaces its gradient. If it takes weights from around it, `bak` returns a pair
  of the gradients of `xs` and those of `captured_inputs`. `bak_as_function` changes no result.
  """

  def __init__(
    self,
    fwd: Callable[..., Any],
    fwd_sig: Any = None,
    bak: Callable[..., Any] | None = None,
    bak_as_function: bool = False,
    device: Any = None,
  ) -> None:
    self._fwd, self._signature, self._bak, self._device = fwd, fwd_sig, bak, device

  def __call__(self, args: Any = None) -> Any:
    if not nests.IsCompatible(args, self._signature):
      raise errors.Refused(f'a function of {self._signature} got {args}.')
    if args is None:
      return self._Forward()
    xs = nests.Transform(lambda x, like: tf.convert_to_tensor(x, like.dtype), args, self._signature)
    ys = self._Forward(*nests.Flatten(xs))
    if (bak := self._bak) is None:
      return ys
    by_handle = {id(x.handle): x for x in self.func.trainable_variables}
    around = [by_handle.get(id(x), x) for x in self.captured_inputs]

    def Gradient(dys: Any) -> list[Any]:
      grads = nests.Flatten(bak(xs, ys, dys))
      own, others = grads[: len(nests.Flatten(xs))], grads[len(nests.Flatten(xs)) :]
      if not others and not any(x.dtype.is_floating for x in around):
        return own
      if len(others) != len(around):
        raise errors.UserError(
          f'fwd takes {len(around)} tensors from around it, but bak returns {len(others)} '
          'gradients for them. Pass them as arguments.'
        )
      return own + [dx for x, dx in zip(around, others, strict=True) if x.dtype.is_floating]

    sources = nests.Flatten(xs) + [x for x in around if x.dtype.is_floating]
    return _WithGradient(sources, ys, Gradient)

  def _Forward(self, *leaves: tf.Tensor) -> Any:
    nest = [] if self._signature is None else [nests.Pack(self._signature, leaves)]
    with tf.compat.v1.device(self._device) if self._device else contextlib.nullcontext():
      return nests.Transform(tf.convert_to_tensor, self._fwd(*nest))

  @functools.cached_property
  def func(self) -> Any:
    """A trace of the function, which takes the leaves of its argument, and has no side effects."""
    step = step_context.Current()

    def Traced(*leaves: tf.Tensor) -> Any:
      with step.Inner(None, {}).Scope() if step else contextlib.nullcontext(), accumulator.Aside():
        return self._Forward(*leaves)

    specs = [] if self._signature is None else nests.Flatten(self._signature)
    return tf.function(Traced, autograph=False).get_concrete_function(*specs)

  @property
  def output_dtypes(self) -> Any:
    """A nest of the results' types."""
    return nests.Transform(lambda y: y.dtype, self.func.structured_outputs)

  @property
  def captured_inputs(self) -> list[tf.Tensor]:
    """The tensors that the function takes from around it."""
    return self.func.captured_inputs

  @property
  def stateful_ops(self) -> list[tuple[str, str]]:
    """The name and type of each of its ops that has state."""
    return [(op.name, op.type) for op in self.func.graph.get_operations() if op.op_def.is_stateful]


def Function(
  fwd_sig: Any = None,
  bak: Callable[..., Any] | None = None,
  bak_as_function: bool = False,
  device: Any = None,
) -> Callable[..., DefinedFunction]:
  """Returns a decorator that makes a `DefinedFunction`."""
  return lambda fwd: DefinedFunction(fwd, fwd_sig, bak, bak_as_function, device)


def CallDefun(
  fwd: Callable[..., Any],
  args: Any = None,
  bak: Callable[..., Any] | None = None,
  bak_as_function: bool = False,
  device: Any = None,
) -> Any:
  """Makes a `DefinedFunction` for the nest `args`, and calls it."""
  args = None if args is None else nests.Transform(tf.convert_to_tensor, args)
  return DefinedFunction(fwd, nests.TensorSpecs(args), bak, bak_as_function, device)(args)


def Defun(
  *input_types: tf.DType,
  grad_func: Callable[..., Any] | None = None,
  python_grad_func: Callable[..., Any] | None = None,
  **hints: Any,
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
  """Is TensorFlow 1's decorator for a function of tensors.

  Its gradient may be given as `grad_func(*xs, *dys)` or `python_grad_func(op, *dys)`, where `op`
  has `inputs` and `outputs`. The other keywords only name or place a graph function.
  """

  def Decorate(fn: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(fn)
    def Call(*args: Any, name: str | None = None) -> Any:
      dtypes = input_types or [None] * len(args)
      xs = [tf.convert_to_tensor(x, dtype) for x, dtype in zip(args, dtypes, strict=True)]
      ys = [tf.convert_to_tensor(y) for y in nests.Flatten(fn(*xs)) if y is not None]
      op = types.SimpleNamespace(inputs=xs, outputs=ys)
      if python_grad_func:
        ys = _WithGradient(xs, ys, lambda dys: nests.Flatten(python_grad_func(op, *dys)))
      elif grad_func:
        ys = _WithGradient(xs, ys, lambda dys: nests.Flatten(grad_func(*xs, *dys)))
      return ys[0] if len(ys) == 1 else tuple(ys)

    return Call

  return Decorate
