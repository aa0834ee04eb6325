"""The base of classes whose methods put the params of a model together."""

from collections.abc import Callable, Sequence
import itertools
from typing import Any

import numpy as np
import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.layers import dropout
from ciklo.core.layers import normalization
from ciklo.core.ported.builders import containers
from ciklo.core.ported.builders import graph
from ciklo.core.ported.builders import meta
from ciklo.core.ported.builders import simple
from ciklo.core.ported.layers import convolutions
from ciklo.core.ported.layers import plain

_P = hyperparams.Params


class Base:
  """Each method returns the params of a layer, and takes its name first. A subclass adds more."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    """Returns the builder's fields with their defaults."""
    p = hyperparams.InstantiableParams(cls)
    p.Define('deterministic_dropout', False, "For a subclass's use; all dropout repeats.")
    p.Define('fprop_dtype', None, 'Type in which the layers compute.')
    p.Define('device_mesh', None, "An array of the devices' numbers, for a subclass's layers.")
    p.Define('weight_split_dims_mapping', None, 'How it cuts their weights.')
    p.Define('activation_split_dims_mapping', None, 'How it cuts their outputs.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    self._params = params.MutableCopy()
    if params.device_mesh is not None:
      self._params.device_mesh = np.array(params.device_mesh)

  @property
  def params(self) -> Any:
    """The builder's own copy of its params."""
    return self._params

  def _Seq(self, name: str, *subs: _P) -> _P:
    return containers.SequentialLayer.Params().Set(name=name, sub=list(subs))

  def _Rep(self, name: str, repeat: int, *subs: _P) -> _P:
    copies = (self._Seq(f'iter_{i:03}', *(x.Copy() for x in subs)) for i in range(repeat))
    return self._Seq(name, *copies)

  def _Id(self, name: str) -> _P:
    return self._Seq(name)

  def _Par(self, name: str, *subs: _P) -> _P:
    """The outputs of all, in one tuple."""
    p = containers.ParallelLayer.Params()
    return p.Set(name=name, sub=list(subs), merge=_Joined, merge_meta=_JoinedShapes)

  def _Graph(
    self,
    name: str,
    input_endpoints: Sequence[str],
    output_endpoints: Sequence[str],
    *signature_sub_param_list: tuple[str, _P],
  ) -> _P:
    p = graph.GraphLayer.Params().Set(name=name, sub=list(signature_sub_param_list))
    return p.Set(input_endpoints=input_endpoints, output_endpoints=output_endpoints)

  def _Arg(self, name: str, index: int) -> _P:
    return simple.ArgIndexLayer.Params().Set(name=name, idx=[index])

  def _Fn(
    self,
    name: str,
    fn: Callable[..., Any],
    fn_out: Callable[..., Any] | None = None,
    fn_flops: Callable[..., Any] | None = None,
  ) -> _P:
    """Unless the last two say otherwise, `fn` keeps its shapes, and takes a flop for each value."""

    def Meta(*shapes: meta.Shape) -> NestedMap:
      flops = fn_flops(*shapes) if fn_flops else sum(shape.size for shape in shapes)
      outputs = fn_out(*shapes) if fn_out else shapes
      return meta.Result(flops, outputs if isinstance(outputs, (list, tuple)) else [outputs])

    return simple.FnLayer.Params().Set(name=name, fn=fn, fn_meta=Meta)

  def _Save(self, name: str) -> _P:
    return plain.FetchLayer.Params().Set(name=name)

  def _AddFetches(self, name: str, body: _P, fetches: Sequence[str]) -> _P:
    return containers.BranchLayer.Params().Set(name=name, body=body, fetches=fetches)

  def _Rematerialize(self, name: str, body: _P) -> _P:
    return containers.RematerializationLayer.Params().Set(name=name, body=body)

  def _BatchParallel(self, name: str, sub: _P) -> _P:
    return containers.BatchParallelLayer.Params().Set(name=name, sub=sub)

  def _PrintShape(self, name: str) -> _P:
    return simple.PrintShapeLayer.Params().Set(name=name)

  def _CreateNestedMap(self, name: str, keys: Sequence[str]) -> _P:
    return simple.CreateNestedMapLayer.Params().Set(name=name, keys=keys)

  def _Reshape(self, name: str, shape: Sequence[int]) -> _P:
    return simple.ReshapeLayer.Params().Set(name=name, shape=shape)

  def _Concat(self, name: str, axis: int) -> _P:
    return simple.ConcatLayer.Params().Set(name=name, axis=axis)

  def _BN(self, name: str, dims: int) -> _P:
    return normalization.BatchNormLayer.Params().Set(name=name, dim=dims, decay=0.99)

  def _LN(self, name: str, dims: int, use_fused_layernorm: bool = False) -> _P:
    p = self._Typed(normalization.LayerNorm, name)
    return p.Set(input_dim=dims, use_fused_layernorm=use_fused_layernorm)

  def _Dropout(
    self, name: str, keep_prob: float, noise_shape_broadcast_dims: Sequence[int] | None = None
  ) -> _P:
    p = self._Typed(dropout.DropoutLayer, name)
    return p.Set(keep_prob=keep_prob, noise_shape_broadcast_dims=noise_shape_broadcast_dims)

  def _Linear(
    self,
    name: str,
    idims: int,
    odims: int,
    device_mesh: Any = None,
    weight_split_dims_mapping: Sequence[int] | None = None,
    qdomain: _P | None = None,
  ) -> _P:
    p = self._Typed(simple.LinearLayer, name).Set(input_dims=idims, output_dims=odims)
    p.qdomain.default = qdomain
    return p.Set(device_mesh=device_mesh, weight_split_dims_mapping=weight_split_dims_mapping)

  def _Bias(
    self,
    name: str,
    dims: int,
    device_mesh: Any = None,
    weight_split_dims_mapping: Sequence[int] | None = None,
  ) -> _P:
    p = self._Typed(simple.BiasLayer, name).Set(dims=dims)
    return p.Set(device_mesh=device_mesh, weight_split_dims_mapping=weight_split_dims_mapping)

  def _Activation(self, name: str, fn: str = 'RELU') -> _P:
    return plain.ActivationLayer.Params().Set(name=name, activation=fn)

  def _Conv2D(self, name: str, filter_shape: Sequence[int], filter_stride: Sequence[int]) -> _P:
    p = self._Typed(convolutions.Conv2DLayerNoPadding, name)
    return p.Set(filter_shape=filter_shape, filter_stride=filter_stride)

  def _FC(self, name: str, idims: int, odims: int, act: str = 'RELU') -> _P:
    linear, bias = self._Linear('linear', idims, odims), self._Bias('bias', odims)
    return self._Seq(name, linear, bias, self._Activation('act', fn=act))

  def _MLP(self, name: str, dims: Sequence[int], act: str = 'RELU') -> _P:
    pairs = enumerate(itertools.pairwise(dims))
    return self._Seq(name, *(self._FC(f'l{i:03}', *sizes, act) for i, sizes in pairs))

  def _Typed(self, cls: Any, name: str) -> _P:
    return cls.Params().Set(name=name, fprop_dtype=self.params.fprop_dtype)


def _Joined(tuples: Sequence[Sequence[tf.Tensor]]) -> tuple[tf.Tensor, ...]:
  return tuple(itertools.chain(*tuples))


def _JoinedShapes(tuples: Sequence[Sequence[meta.Shape]]) -> NestedMap:
  return meta.Result(0, _Joined(tuples))
