"""Layers that run others in turn or side by side."""

from collections.abc import Iterable
import re
from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base import errors
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.model import base_layer
from ciklo.core.ported.builders import meta
from ciklo.core.ported.builders import simple
from ciklo.core.state import recompute


class Container(base_layer.BaseLayer):
  """A layer whose children are called as their params are named."""

  def AddChild(self, name: str, children: Any) -> None:
    if hasattr(type(self), name):  # Such as `output`, which is then found in `children` alone.
      self._CheckUnused(name)
      self._children[name] = children
    else:
      super().AddChild(name, children)

  def _CreateSubs(self, field: str, subs: Iterable[hyperparams.Params]) -> list[str]:
    """Makes a child of each, and returns their keys in `children` and `theta`."""
    keys: list[str] = []
    for i, sub in enumerate(subs):
      if not (base_layer.IsLayerParams(sub) and sub.name):
        raise errors.Refused(f"{self.path}.{field}[{i}] has to be a layer's Params with a name.")
      keys.append(Key(sub.name))
      if keys[-1] in self.children:
        raise errors.Refused(f'{self.path}.{field} has two layers named {sub.name!r}.')
      self.CreateChild(keys[-1], sub)
    return keys

  def _Call(self, theta: NestedMap, key: str, *args: Any) -> Any:
    with tf.name_scope(key.lstrip('_')):
      return self.children[key].FProp(theta[key], *args)

  def _Chain(self, theta: NestedMap, keys: Iterable[str], outputs: Any) -> Any:
    """Gives each child the outputs of the last."""
    for key in keys:
      outputs = self._Call(theta, key, *simple.AsTuple(outputs))
    return outputs


def Key(name: str) -> str:
  """Returns the identifier that stands for a layer's name, such as `y_c` for `y.c`."""
  return re.sub(r'\W|^(?=\d)', '_', name)


class SequentialLayer(Container):
  """Gives each layer the outputs of the last. With none, it returns its arguments."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('sub', [], 'Params of the layers, each with a name.')
    p.Define('repeat', 1, 'Copies of the whole list, each with weights of its own.')
    p.Define('save_output', False, 'Whether `output` keeps the result of the latest call.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p, repeat = self.params, self.check.Integer('repeat')
    self._output: Any = None
    self._keys = self._CreateSubs('sub', p.sub if repeat == 1 else [])
    if repeat > 1:
      self.CreateChildren('rep', [p.Copy().Set(name=f'{i:03}', repeat=1) for i in range(repeat)])

  @property
  def output(self) -> Any:
    """The result of the latest call, with `save_output`."""
    if self._output is None:
      cause = 'has not been called' if self.params.save_output else 'does not have save_output'
      raise tf.errors.UnavailableError(None, None, f'Output not saved: {self.path} {cause}.')
    return self._output

  def FProp(self, theta: NestedMap, *args: Any) -> Any:
    outputs = self._Chain(theta, self._keys, args)
    for i, copy in enumerate(self.rep if self.params.repeat > 1 else []):
      outputs = copy.FProp(theta.rep[i], *simple.AsTuple(outputs))
    outputs = simple.AsOutputs(simple.AsTuple(outputs))
    if self.params.save_output:
      self._output = outputs
    return outputs

  @classmethod
  def FPropMeta(cls, p: hyperparams.Params, *args: Any) -> NestedMap:
    return meta.OfChain(list(p.sub) * p.repeat, *args)


class UnarySequentialLayer(Container):
  """Gives each layer the result of the last as its one argument, even if that is a tuple."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('sub', [], 'Params of the layers, each with a name.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self._keys = self._CreateSubs('sub', self.params.sub)

  def FProp(self, theta: NestedMap, x: Any) -> Any:
    for key in self._keys:
      x = self._Call(theta, key, x)
    return x

  @classmethod
  def FPropMeta(cls, p: hyperparams.Params, x: Any) -> NestedMap:
    flops, outputs = 0, (x,)
    for sub in p.sub:
      found = meta.Of(sub, simple.AsOutputs(outputs))
      flops, outputs = flops + found.flops, simple.AsTuple(found.out_shapes)
    return meta.Result(flops, outputs)


class ParallelLayer(Container):
  """Gives all layers the same arguments, and merges their outputs."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('sub', [], 'Params of the layers, each with a name.')
    p.Define('merge', None, 'Maps a list with a tuple of outputs for each layer to one tuple.')
    p.Define('merge_meta', None, 'Maps such a list of shapes to a result of FPropMeta.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self._keys = self._CreateSubs('sub', self.params.sub)

  def FProp(self, theta: NestedMap, *args: Any) -> Any:
    outputs = [self._Call(theta, key, *args) for key in self._keys]
    tuples = [tuple(x) if isinstance(x, (list, tuple)) else (x,) for x in outputs]
    merged = simple.Function(self, 'merge')(tuples)
    return merged[0] if len(merged) == 1 else merged

  @classmethod
  def FPropMeta(cls, p: hyperparams.Params, *args: Any) -> NestedMap:
    parts = [meta.Of(sub, *args) for sub in p.sub]
    merged = p.merge_meta([part.out_shapes for part in parts])
    return meta.Result(merged.flops + sum(part.flops for part in parts), merged.out_shapes)


class _Around(base_layer.BaseLayer):
  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('body', None, 'Params of the inner layer.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.CreateChild('body', self.check.Filled('body'))


class BranchLayer(_Around):
  """Returns a tuple of a layer's outputs, and of what passed some `FetchLayer`s within it."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('fetches', [], "The paths from the body to those, such as 'block.saved'.")
    return p

  def FProp(self, theta: NestedMap, *args: Any) -> tuple[Any, ...]:
    outputs = simple.AsTuple(self.body.FProp(theta.body, *args))
    return *outputs, *(self.body.GetDescendant(path).activation for path in self.params.fetches)


class RematerializationLayer(_Around):
  """Computes a layer again for its gradient, in place of keeping its tensors."""

  def FProp(self, theta: NestedMap, *xs: Any) -> Any:
    return recompute.RematerializeFn(lambda *own: self.body.FProp(theta.body, *own), *xs)

  @classmethod
  def FPropMeta(cls, p: hyperparams.Params, *args: Any) -> NestedMap:
    return meta.Of(p.body, *args)


class BatchParallelLayer(base_layer.BaseLayer):
  """Runs a layer on the whole batch. A mesh shares that out among devices, as for any layer."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('sub', None, 'Params of the inner layer.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.CreateChild('sub', self.check.Filled('sub'))

  def FProp(self, theta: NestedMap, *args: Any) -> Any:
    return self.sub.FProp(theta.sub, *args)
