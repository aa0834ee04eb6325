"""Stacks of equal blocks: one after the other, or as one loop over stacked weights."""

from collections.abc import Callable, Iterable, Mapping
import contextlib
import functools
import math
from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base import context as context_lib
from ciklo.core.base import errors
from ciklo.core.base import target
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.model import base_layer
from ciklo.core.state import accumulator
from ciklo.core.state import naming
from ciklo.core.state import passes
from ciklo.core.state import pipeline
from ciklo.core.state import randomness
from ciklo.core.state import recompute
from ciklo.core.state import scan
from ciklo.core.state import sharding
from ciklo.core.state import step_context
from ciklo.core.state import variables

Effect = step_context.Effect
# Maps a block, its `theta`, the activations, what all blocks share and what is this one's own to
# the next activations and this block's output.
BlockFn = Callable[[Any, NestedMap, Any, Any, Any], tuple[Any, Any]]
FIELDS = 'stacked', 'remat', 'micro_batches'
_MICRO_BATCHES_A_STAGE = 4


def DefineFields(p: hyperparams.Params) -> None:
  """Declares `FIELDS`, which a model shares with its stacks."""
  p.Define('stacked', False, 'Whether the blocks run as one loop over stacked weights.')
  p.Define(
    'remat',
    'none',
    "What training computes again for the gradient, in place of keeping it: 'none', whole "
    "'blocks', or with 'keep_products' all but the products with weights.",
  )
  p.Define(
    'micro_batches',
    None,
    'The parts in which a batch passes through stacked blocks. By default up to 4 for each stage '
    'of a pipeline.',
  )


def FieldsOf(p: hyperparams.Params) -> dict[str, Any]:
  """Returns the values of `FIELDS`."""
  return {name: p.Get(name) for name in FIELDS}


class Stack(base_layer.BaseLayer):
  """A subclass calls `CreateBlocks` once, and computes with `RunBlocks`.

  Both forms start from the same values, draw the same masks and read each other's checkpoints.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    DefineFields(p)
    return p

  def CreateBlocks(
    self,
    attribute: str,
    params: hyperparams.Params,
    count: int,
    others: Mapping[int, hyperparams.Params] | None = None,
  ) -> None:
    """Makes a list of blocks named `<name>_<i>`, or if `stacked` one that stands for them all.

    `others` has the params of those that differ, by their numbers.
    """
    others = others or {}
    self._blocks_name, self._num_blocks = attribute, count
    if not self._CheckForm():
      named = [others.get(i, params).Copy().Set(name=f'{params.name}_{i}') for i in range(count)]
      return self.CreateChildren(attribute, named)
    if others:
      self.check.Fail('stacked', 'False for blocks that differ')
    if self._stacking:
      self.check.Fail('stacked', 'False within a block that is itself stacked')
    with context_lib.With(stacking=naming.Stacking(count, self._scope.Child(params.name).plain)):
      self.CreateChild(attribute, params)

  def BlockVars(self) -> list[NestedMap]:
    """Returns each block's `vars`. If they are stacked, all have the same."""
    own = self.vars[self._blocks_name]
    return [own] * self._num_blocks if self.params.stacked else own

  def Schedule(self, rows: int) -> pipeline.Schedule:
    """Returns how a batch of so many rows passes through the blocks."""
    mesh, asked = target.Current().mesh, self.params.micro_batches
    stages = mesh.Size(['stage']) if self.params.stacked else 1
    own = rows // math.gcd(rows, mesh.replicas if asked else mesh.Size(mesh.rules['batch']))
    if asked and own % asked and not self.do_eval:
      self.check.Fail('micro_batches', f'a divisor of the batch size, {own}')
    if stages == 1 and (self.do_eval or not asked):
      return pipeline.Schedule()
    most = asked or _MICRO_BATCHES_A_STAGE * stages
    return pipeline.Schedule(stages, max(x for x in range(1, int(most) + 1) if not own % x))

  def RunBlocks(
    self,
    theta: NestedMap,
    fn: BlockFn,
    x: Any,
    shared: Any = None,
    each: Any = None,
    paddings: tf.Tensor | None = None,
    unrolled: bool = False,
  ) -> tuple[Any, Any]:
    """Runs `x, y = fn(block, its theta, x, shared, its part of each)` for each block.

    Args:
      theta: the stack's weights.
      fn: it may add summaries, losses and checks. If `stacked`, it cannot set state.
      x: a nest of [batch, ...], whose shapes `fn` keeps.
      shared: a nest of [batch or 1, ...].
      each: a nest like the ys, or None. With one, the batch is not cut into micro-batches.
      paddings: [batch, ...], by whose real positions the micro-batches' losses count.
      unrolled: whether to act as if not `stacked`, for shapes that are not static.

    Returns:
      The last x, and the ys: a list, or if `stacked` a nest of [blocks, batch, ...].
    """
    blocks, weights = self.children[self._blocks_name], theta[self._blocks_name]
    if self.params.stacked and unrolled:
      leaves = passes.Leaves(weights)  # Uncompiled, the layers share the stack's memory.
      weights = list(map(leaves.Pack, zip(*map(tf.unstack, leaves.tensors), strict=True)))
      blocks = [blocks] * self._num_blocks
    elif self.params.stacked:
      x = self._CastToFPropDtype(x)  # A loop cannot change its type on the way.
      return self._RunStacked(functools.partial(fn, blocks), x, (weights, each), shared, paddings)
    return self._RunInTurn(zip(blocks, weights, strict=True), fn, x, shared, each)

  def _CheckForm(self) -> bool:
    """Reads `FIELDS`, and returns `stacked`."""
    self._remat = passes.Remat(self.check.Choice('remat', [x.value for x in passes.Remat]))
    if stacked := self.check.Choice('stacked', [False, True]):
      self.check.Integer('micro_batches', optional=True)
    else:
      self.check.Choice('micro_batches', [None])
    return stacked

  def _RunInTurn(
    self, blocks: Iterable[tuple[Any, NestedMap]], fn: BlockFn, x: Any, shared: Any, each: Any
  ) -> tuple[Any, list[Any]]:
    """Is `RunBlocks` without a loop, for pairs of a block and its `theta`."""
    ys, step = [], step_context.Current()
    remat = self._remat if step and step.reachable else passes.Remat.NONE  # Not within a search.
    for (block, own), part in zip(blocks, each or [None] * self._num_blocks, strict=True):
      call = functools.partial(fn, block, own)
      x, y = recompute.Call(remat, lambda x, f=call, part=part: f(x, shared, part), x)
      ys.append(y)
    return x, ys

  def _RunStacked(
    self, fn: Callable[..., Any], x: Any, layers: Any, shared: Any, paddings: tf.Tensor | None
  ) -> tuple[Any, Any]:
    outer, path = step_context.Current(), self.children[self._blocks_name].path
    collecting = outer if outer and outer.reachable else None  # Not so within a search.
    rows = passes.Leaves(x).tensors[0].shape[:1].num_elements()
    schedule = self.Schedule(rows) if outer and rows else pipeline.Schedule()
    if layers[1] is not None or not collecting:
      schedule = schedule._replace(micro_batches=1)
    count, everything = schedule.micro_batches, passes.Leaves(shared)
    # Only what is cut travels with the micro-batches.
    cut = {i: y for i, y in enumerate(everything.tensors) if count > 1 and y.shape[:1] == [rows]}
    specs = {k: variables.SpecOf(v) for k, v in self.vars[self._blocks_name].FlattenItems()}
    keys: list[step_context.Key] = []

    def Block(x: Any, layer: Any, own: dict[int, tf.Tensor], number: Any) -> tuple[Any, Any]:
      index, (weights, part) = layer
      weights = weights.TransformWithKey(
        lambda key, w: sharding.ForUse(w, specs[key]) if key in specs else w
      )
      block = randomness.Block(path, self._num_blocks, index)
      if count > 1:
        block = block._replace(micro_batch=number, micro_batches=count, rows=rows // count)
      mixed = everything.Pack(own.get(i, y) for i, y in enumerate(everything.tensors))
      with context_lib.With(block=block):
        (x, y), effects = self._Apart(collecting, lambda: fn(weights, x, mixed, part))
      keys[:] = effects
      return x, (y, list(effects.values()))

    layers = tf.range(self._num_blocks), layers
    if outer is None:
      first, leaves = passes.Leaves(x), passes.Leaves(layers)

      def Step(carry: list[tf.Tensor], row: list[tf.Tensor]) -> tuple[Any, Any]:
        after, (y, _) = Block(first.Pack(carry), leaves.Pack(row), {}, 0)
        return passes.Leaves(after).tensors, y

      last, ys = scan.Scan(Step, first.tensors, leaves.tensors)
      return first.Pack(last), ys
    remat = self._remat if collecting and not self.do_eval else None
    x, (ys, effects) = pipeline.Run(Block, x, layers, cut, schedule, remat)
    for (kind, key), value in zip(keys, effects, strict=True):
      if kind is Effect.LOSS:
        value *= _Shares(schedule, paddings)
      additive = kind in step_context.ADDITIVE
      outer.Record(kind, key, tf.reduce_sum(value, [0, 1]) if additive else value[-1, -1])
    return x, passes.Map(lambda y: schedule.Join(y, 1), ys)

  def _Apart(
    self, outer: step_context.StepContext | None, call: Callable[[], Any]
  ) -> tuple[Any, dict[step_context.Key, tf.Tensor]]:
    """Returns the result of a call, and the side effects that it alone has."""
    if outer is None:
      return call(), {}
    state = {key: x for key, x in outer.effects.items() if key[0] is Effect.WRITE}
    with outer.Inner(None, state).Scope() as inner, accumulator.Aside() as touched:
      result = call()
    outer.renderers.update(inner.renderers)
    effects = {key: x for key, x in inner.effects.items() if x is not state.get(key)}
    if touched or any(kind is Effect.WRITE for kind, _ in effects):
      self.check.Fail('stacked', 'False for blocks that set state or an accumulator')
    return result, effects


class RepeatLayer(Stack):
  """Copies of a block, each with weights of its own, of which each takes the last one's outputs."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params().Set(stacked=True)
    p.Define('body', None, 'The block. It returns tensors like those that it takes.')
    p.Define('repeat', 1, 'Number of copies.')
    p.Define(
      'per_layer_vars',
      False,
      'Whether each copy is a child `body_iter_00000` and so on, whatever `stacked` says.',
    )
    p.Define('start_layer_id', 0, 'The number of the first of those children.')
    p.Define(
      'unroll',
      'never',
      "When stacked copies are traced one by one, and may change shapes: 'never', 'eval_only' or "
      "'always'.",
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p, body, count = self.params, self.check.Filled('body'), self.check.Integer('repeat')
    if self.check.Choice('unroll', ['never', 'eval_only', 'always']) == 'always':
      self.check.Choice('micro_batches', [None])
    self._numbered: dict[str, str] = {}  # By a child's attribute, its variable scope.
    if p.per_layer_vars:
      first = self.check.Integer('start_layer_id', minimum=0)
      self._numbered = {f'body_iter_{i:05}': f'iter_{i:05}' for i in range(first, first + count)}
      p.stacked, self._num_blocks = False, count
      self._CheckForm()
      for attribute, scope in self._numbered.items():
        # Unlike a variable scope, this one keys the first values too, so that copies differ.
        self.AddChild(
          attribute,
          self._NewChild(
            body, attribute, attribute, False, self._ScopeAround(attribute).Child(scope)
          ),
        )
    else:
      self.check.Choice('start_layer_id', [0])
      self.CreateBlocks('body', body.Set(name=body.name or 'body'), count)

  def BlockVars(self) -> list[NestedMap]:
    return [self.children[name].vars for name in self._numbered] or super().BlockVars()

  def FProp(self, theta: NestedMap, *args: Any) -> Any:
    """Maps tensors [batch, ...], or nests of them, to the same; one alone is not put in a tuple."""
    loop = self._IsLoop()

    def Block(block: Any, own: NestedMap, x: Any, unused: None, index: Any) -> tuple[Any, None]:
      before = [y.shape for y in passes.Leaves(x).tensors]
      with contextlib.ExitStack() as scopes:
        if self.params.stacked and not loop:  # One block stands for all, here as in the loop.
          place = randomness.Block(block.path, self._num_blocks, tf.constant(index))
          scopes.enter_context(context_lib.With(block=place))
        out = block.FProp(own, *x)
      out = tuple(out) if isinstance(out, tuple) else (out,)
      after = [y.shape for y in passes.Leaves(out).tensors]
      fits = all(map(tf.TensorShape.is_compatible_with, before, after))
      if len(out) != len(x) or (loop and not (fits and len(before) == len(after))):
        raise errors.UserError(
          f'{block.path} is repeated, so it has to return what it takes. It maps the shapes '
          f'{", ".join(map(str, before))} to {", ".join(map(str, after))}.'
        )
      return out, None

    if loop:
      out, _ = self.RunBlocks(self._Stacked(theta), Block, args)
    else:
      out, _ = self._RunInTurn(self._Copies(theta), Block, args, None, range(self._num_blocks))
    return out[0] if len(out) == 1 else out

  @classmethod
  def FPropMeta(cls, p: hyperparams.Params, *args: Any) -> NestedMap:
    """Returns the `flops` and the `out_shapes` of `FProp` on arguments of those shapes."""
    return NestedMap(flops=p.repeat * p.body.cls.FPropMeta(p.body, *args).flops, out_shapes=args)

  def _IsLoop(self) -> bool:
    p = self.params
    return p.stacked and p.unroll != 'always' and not (p.unroll == 'eval_only' and self.do_eval)

  def _Stacked(self, theta: NestedMap) -> NestedMap:
    """Gives the tensors that `AddExtraTheta` put among the stacked weights a first axis too."""
    stacked = set(self.body.vars.Keys())
    body = theta.body.TransformWithKey(
      lambda key, x: (
        tf.stack([x] * self._num_blocks) if key not in stacked and tf.is_tensor(x) else x
      )
    )
    return NestedMap(body=body)

  def _Copies(self, theta: NestedMap) -> list[tuple[Any, NestedMap]]:
    """Returns each copy's block and `theta`."""
    if self._numbered:
      return [(self.children[name], theta[name]) for name in self._numbered]
    if not self.params.stacked:
      return list(zip(self.body, theta.body, strict=True))
    leaves = passes.Leaves(self._Stacked(theta).body)
    rows = list(map(tf.unstack, leaves.tensors))
    return [(self.body, leaves.Pack(x[i] for x in rows)) for i in range(self._num_blocks)]


def _Shares(schedule: pipeline.Schedule, paddings: tf.Tensor | None) -> Any:
  if paddings is None or schedule.micro_batches == 1:
    return 1 / schedule.micro_batches
  real = schedule.Split(tf.cast(paddings <= 0, tf.float32))
  counts = tf.reduce_sum(real, range(1, real.shape.rank))
  return tf.math.divide_no_nan(counts, tf.reduce_sum(counts))
