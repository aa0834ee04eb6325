"""A layer whose children are wired together by named values."""

from collections.abc import Callable, Iterable
import re
from typing import Any, NoReturn

from typing_extensions import Self

from ciklo.core.base import errors
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.ported.builders import containers
from ciklo.core.ported.builders import meta
from ciklo.core.ported.builders import simple

_PATH = r'[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)*'


class GraphTensors:
  """Values by paths such as `a.b`, of which each is set once."""

  def __init__(self) -> None:
    self._values = NestedMap()

  def StoreTensor(self, path: str, tensor: Any) -> None:
    """Sets a value, and makes the maps on the way to it."""
    if self._values.Has(path.strip()):
      raise errors.UserError(f'a value named {path.strip()!r} already exists in the graph.')
    self._values.Set(path.strip(), tensor)

  def GetTensor(self, path: str) -> Any:
    """Returns a value, or the map of those below a path."""
    if not self._values.Has(path := path.strip()):
      hint = errors.Suggest(path, self._values.Keys())
      raise errors.Refused(f'{path!r} is not found in the graph, so far.{hint}')
    return self._values.GetItem(path)


class GraphSignature:
  """The reading of a text such as `a,[b,c.d],(key=e)->f,g`.

  Attributes:
    signature: the text.
    inputs: a list of paths, and of lists and `NestedMap`s of them.
    outputs: a list of paths.
  """

  def __init__(self, signature: str) -> None:
    self.signature = signature
    left, arrow, right = signature.partition('->')
    self.outputs = [path.strip() for path in right.split(',')] if arrow else []
    if not all(self.outputs):
      self._Fail('has an empty output')
    # In reverse, so that `pop` gives the next. The empty one ends the inputs.
    self._tokens = ['', *re.findall(rf'{_PATH}|\S', left)[::-1]]
    self.inputs = self._Until('', self._Item)

  def __str__(self) -> str:
    return f'({self.inputs}->{self.outputs})'

  def _Until(self, end: str, read: Callable[[], Any]) -> list[Any]:
    items: list[Any] = []
    while self._tokens[-1] != end:
      if items:
        self._Take(',', 'a comma or a closing bracket')
      items.append(read())
    self._tokens.pop()
    return items

  def _Item(self) -> Any:
    token = self._Take(rf'{_PATH}|[(\[]', 'a name or an opening bracket')
    if token == '(':
      return NestedMap(self._Until(')', self._Pair))
    return self._Until(']', self._Item) if token == '[' else token

  def _Pair(self) -> tuple[str, Any]:
    key = self._Take(r'[A-Za-z_]\w*', 'a key')
    self._Take('=', "'='")
    return key, self._Item()

  def _Take(self, pattern: str, wanted: str) -> str:
    if not re.fullmatch(pattern, token := self._tokens.pop()):
      self._Fail(f'needs {wanted} ' + (f'in place of {token!r}' if token else 'after its inputs'))
    return token

  def _Fail(self, fault: str) -> NoReturn:
    raise errors.UserError(f'the signature {self.signature!r} {fault}.')


class GraphLayer(containers.Container):
  """Runs layers in order. Each takes values by their names, and names its outputs."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('input_endpoints', [], 'A name for each argument.')
    p.Define('output_endpoints', [], 'The names of the values to return.')
    p.Define('sub', [], "Pairs of a `GraphSignature`'s text and a layer's params.")
    p.Define('sub_layers', None, 'If set, `sub` has positions in this list, which may recur.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    if not p.input_endpoints:
      self.check.Fail('input_endpoints', 'a list with a name')
    signatures = [GraphSignature(text) for text, _ in p.sub]
    for one in (x for x in signatures if not x.outputs):
      raise errors.Refused(f'{self.path}.sub has the signature {one.signature!r}, without outputs.')
    subs = p.sub_layers or [sub for _, sub in p.sub]
    for i, sub in enumerate(subs):
      if isinstance(sub, hyperparams.Params) and not sub.name:
        sub.name = f'sub_layer_{i}' if p.sub_layers else f'{signatures[i].outputs[0]}_{i:02}'
    keys = self._CreateSubs('sub_layers' if p.sub_layers else 'sub', subs)
    if p.sub_layers:
      keys = [keys[i] for _, i in p.sub]
    self._steps = list(zip(signatures, keys, strict=True))

  def FProp(self, theta: NestedMap, *args: Any) -> Any:
    def Call(key: str, inputs: list[Any], count: int) -> Any:
      outputs = self._Call(theta, key, *inputs)
      return outputs if count > 1 and isinstance(outputs, (list, tuple)) else [outputs]

    return simple.AsOutputs(_Run(self.params, self.path, self._steps, Call, args))

  @classmethod
  def FPropMeta(cls, p: hyperparams.Params, *args: Any) -> NestedMap:
    parts = []

    def Call(sub: Any, inputs: list[Any], count: int) -> Any:
      parts.append(meta.Of(p.sub_layers[sub] if p.sub_layers else sub, *inputs))
      return parts[-1].out_shapes

    outputs = _Run(p, p.name, [(GraphSignature(text), sub) for text, sub in p.sub], Call, args)
    return meta.Result(sum(part.flops for part in parts), outputs)


def _Run(
  p: hyperparams.Params,
  owner: str,
  steps: Iterable[tuple[GraphSignature, Any]],
  call: Callable[[Any, list[Any], int], Any],
  args: tuple[Any, ...],
) -> list[Any]:
  """Walks the graph. `call(layer, its inputs, the number of its outputs)` returns those."""
  values = GraphTensors()

  def Store(names: list[str], given: Any, what: str) -> None:
    if len(names) != len(given):
      raise errors.UserError(f'{owner} names {len(names)} {what}, but there are {len(given)}.')
    for name, value in zip(names, given, strict=True):
      # A copy, since a later step may add to a map that is the caller's.
      values.StoreTensor(name, value.DeepCopy() if isinstance(value, NestedMap) else value)

  Store(p.input_endpoints, args, 'input_endpoints')
  for signature, layer in steps:
    inputs = NestedMap(all=signature.inputs).Transform(values.GetTensor).all
    outputs = call(layer, inputs, len(signature.outputs))
    Store(signature.outputs, outputs, f'outputs in {signature.signature!r}')
  return [values.GetTensor(name) for name in p.output_endpoints]
