"""Layers of one operation each, from which builders make larger ones."""

from collections.abc import Iterable
from typing import Any

from absl import logging
import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base import errors
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.layers import quantizable
from ciklo.core.model import base_layer
from ciklo.core.ported.builders import meta
from ciklo.core.state import weight_init
from ciklo.core.tensors import shapes


def AsTuple(outputs: Any) -> tuple[Any, ...]:
  """Returns a layer's outputs as the arguments of the next. Only a tuple is several."""
  return outputs if isinstance(outputs, tuple) else (outputs,)


def AsOutputs(values: Iterable[Any]) -> Any:
  """Is the inverse of `AsTuple`."""
  values = tuple(values)
  return values[0] if len(values) == 1 else values


class FirstNLayer(base_layer.BaseLayer):
  """Returns its first few arguments."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('n', 0, 'How many.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.params.n = self.check.Integer('n')

  def FProp(self, theta: NestedMap, *args: Any) -> Any:
    if self.params.n > len(args):
      self.check.Fail('n', f'at most the number of arguments, {len(args)}')
    return AsOutputs(args[: self.params.n])

  @classmethod
  def FPropMeta(cls, p: hyperparams.Params, *args: Any) -> NestedMap:
    return meta.Result(0, args[: p.n])


class ArgIndexLayer(base_layer.BaseLayer):
  """Returns some of its arguments."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('idx', [], 'Their positions, in the order in which they are returned.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    if not self.check.Integers('idx', minimum=0):
      self.check.Fail('idx', 'a list with a position')

  def FProp(self, theta: NestedMap, *args: Any) -> Any:
    if max(self.params.idx) >= len(args):
      self.check.Fail('idx', f'below the number of arguments, {len(args)}')
    return AsOutputs(args[i] for i in self.params.idx)

  @classmethod
  def FPropMeta(cls, p: hyperparams.Params, *args: Any) -> NestedMap:
    return meta.Result(0, (args[i] for i in p.idx))


class CreateNestedMapLayer(base_layer.BaseLayer):
  """Returns its arguments as one map."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('keys', None, "The path of each argument, such as 'src.ids'.")
    return p

  def FProp(self, theta: NestedMap, *args: Any) -> NestedMap:
    if len(self.params.keys or ()) != len(args):
      self.check.Fail('keys', f'a list of {len(args)} paths, one for each argument')
    result = NestedMap()
    for path, value in zip(self.params.keys or (), args, strict=True):
      result.Set(path, value)
    return result


class MapLayer(base_layer.BaseLayer):
  """Applies a function to each argument that is not None."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('fn', None, 'Maps a tensor to a tensor.')
    p.Define('fn_meta', None, 'For FPropMeta: maps a shape to the flops and the next shape.')
    p.Define('kwargs', {}, 'Further arguments of fn.')
    return p

  def FProp(self, theta: NestedMap, *args: Any) -> Any:
    fn = Function(self, 'fn')
    return AsOutputs(x if x is None else fn(x, **self.params.kwargs) for x in args)

  @classmethod
  def FPropMeta(cls, p: hyperparams.Params, *args: Any) -> NestedMap:
    pairs = [(0, None) if x is None else p.fn_meta(x) for x in args]
    return meta.Result(sum(flops for flops, _ in pairs), (shape for _, shape in pairs))


class FnLayer(base_layer.BaseLayer):
  """Applies a function to all its arguments."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('fn', None, 'Stands for FProp, without theta.')
    p.Define('fn_meta', None, 'Stands for FPropMeta, without the params.')
    return p

  def FProp(self, theta: NestedMap, *args: Any) -> Any:
    return Function(self, 'fn')(*args)

  @classmethod
  def FPropMeta(cls, p: hyperparams.Params, *args: Any) -> NestedMap:
    return p.fn_meta(*args)


def Function(layer: base_layer.BaseLayer, field: str) -> Any:
  """Returns a field that has to be callable."""
  if not callable(layer.params.Get(field)):
    layer.check.Fail(field, 'a function')
  return layer.params.Get(field)


class LinearLayer(quantizable.QuantizableLayer):
  """Multiplies [..., input_dims] by a matrix."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('input_dims', 0, 'Channels in.')
    p.Define('output_dims', 0, 'Channels out.')
    return p

  def _CreateLayerVariables(self) -> None:
    shape = [self.check.Integer('input_dims'), self.check.Integer('output_dims')]
    self.TrackQWeight('w', shape, -1)
    self.CreateVariable('w', self._WeightParams(shape, self.params.params_init, [], [0, 1]))

  def FProp(self, theta: NestedMap, inputs: tf.Tensor) -> tf.Tensor:
    inputs = shapes.HasShape(inputs, [..., self.params.input_dims])
    x, w = self.ToAqtInputs('w', inputs, self._QTracked('w', theta.w), -1)
    return self.FromAqtMatmul('w', self.QEinsum('...i,io->...o', *self._CastToFPropDtype([x, w])))

  @classmethod
  def FPropMeta(cls, p: hyperparams.Params, inputs: meta.Shape) -> NestedMap:
    _CheckChannels(p, 'input_dims', inputs)
    return meta.Result(2 * inputs.size * p.output_dims, [inputs[:-1] + [p.output_dims]])


class BiasLayer(base_layer.BaseLayer):
  """Adds a vector to [..., dims]."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('dims', 0, 'Number of channels.')
    return p

  def _CreateLayerVariables(self) -> None:
    zeros = weight_init.WeightInit.Constant(0.0)
    self.CreateVariable('b', self._WeightParams([self.check.Integer('dims')], zeros, [], [0], 1))

  def FProp(self, theta: NestedMap, inputs: tf.Tensor) -> tf.Tensor:
    return tf.add(*self._CastToFPropDtype([inputs, theta.b]))

  @classmethod
  def FPropMeta(cls, p: hyperparams.Params, inputs: meta.Shape) -> NestedMap:
    _CheckChannels(p, 'dims', inputs)
    return meta.Result(inputs.size, [inputs])


def _CheckChannels(p: hyperparams.Params, field: str, inputs: meta.Shape) -> None:
  if inputs[-1] != p.Get(field):
    raise errors.Refused(f'{p.name}.{field} is {p.Get(field)}, but its input is {inputs}.')


class PrintShapeLayer(base_layer.BaseLayer):
  """Returns its arguments, and logs their shapes when it is traced."""

  def FProp(self, theta: NestedMap, *args: Any) -> Any:
    for i, x in enumerate(args):
      shown = f'{x.dtype.name} {x.shape}' if tf.is_tensor(x) else x
      logging.info('Argument %d of %s is %s', i, self.path, shown)
    return AsOutputs(args)

  @classmethod
  def FPropMeta(cls, p: hyperparams.Params, *args: Any) -> NestedMap:
    return meta.Result(0, args)


class ReshapeLayer(base_layer.BaseLayer):
  """Reshapes a tensor, or each one of a nest."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('shape', None, 'The new sizes, of which one may be -1.')
    return p

  def FProp(self, theta: NestedMap, inp: Any) -> Any:
    shape = self.check.Integers('shape', minimum=-1)
    return tf.nest.map_structure(lambda x: tf.reshape(x, shape), inp)


class ConcatLayer(base_layer.BaseLayer):
  """Joins its arguments."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('axis', None, 'Along which they are joined.')
    return p

  def FProp(self, theta: NestedMap, *inps: tf.Tensor) -> tf.Tensor:
    if self.params.axis is None:
      self.check.Fail('axis', 'the number of an axis')
    return tf.concat(inps, self.params.axis)


class SliceLayer(base_layer.BaseLayer):
  """Indexes a tensor, or each one of a nest."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('key', [], 'What stands in the brackets, with (start, stop, step) for a slice.')
    return p

  def FProp(self, theta: NestedMap, inp: Any) -> Any:
    index = tuple(slice(*x) if isinstance(x, tuple) else x for x in self.params.key)
    return tf.nest.map_structure(lambda x: x[index], inp)


class SliceHelper:
  """`SliceHelper()[:, 1:]` gives the params of the `SliceLayer` that indexes like that."""

  def __getitem__(self, args: Any) -> hyperparams.InstantiableParams[SliceLayer]:
    key = [(x.start, x.stop, x.step) if isinstance(x, slice) else x for x in AsTuple(args)]
    return SliceLayer.Params().Set(key=key)
