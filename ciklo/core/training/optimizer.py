"""Update rules. Each is a pure function of a weight, its gradient and its slots."""

import collections
from collections.abc import Callable, Sequence
import dataclasses
import functools
import re
from typing import Any, NamedTuple

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base import target
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import carried
from ciklo.core.config import hyperparams
from ciklo.core.model import base_layer
from ciklo.core.state import specs
from ciklo.core.state import step_context
from ciklo.core.state import variables
from ciklo.core.summaries import summary_utils
from ciklo.core.tensors import islands
from ciklo.core.training import sparse

Tensors = list[tf.Tensor]
_MANY_ALIKE = 3  # From this many weights of one shape on, tracing their rule apart repays.


class VarGrad(NamedTuple):
  """A weight and its gradient, which may be `tf.IndexedSlices`."""

  var: tf.Variable
  grad: Any


class Slot(NamedTuple):
  """State that a rule keeps for each weight, as the variable `<weight>/<name>`."""

  name: str
  start: float = 0.0
  shape: Sequence[int] | None = None  # One that has nothing to do with the weight's.
  kept_axes: Sequence[int] | None = None  # Those of the weight's that it has, by default all.


def GetLrValue(lr_or_callable: Any) -> Any:
  """Returns a learning rate that may be given as a function."""
  return lr_or_callable() if callable(lr_or_callable) else lr_or_callable


def WriteIf(
  condition: tf.Tensor | None,
  targets: Sequence[tf.Variable],
  compute: Callable[[Tensors], Tensors],
  mostly: bool = False,
) -> list[Any]:
  """Sets `targets` to `compute(their values)`, unless `condition` is false. It is `mostly` true."""
  old = [step_context.Read(variable) for variable in targets]
  if condition is None:
    new = compute(old)
  elif mostly and target.Current().kind == 'GPU' and target.Current().takes_marks:
    # There a branch waits for the host, and XLA copies all the state on its way in.
    new = [tf.where(condition, x, y) for x, y in zip(compute(old), old, strict=True)]
  else:
    new = tf.cond(condition, lambda: tuple(compute(old)), lambda: tuple(old))
  return [step_context.Write(v, x) for v, x in zip(targets, tf.nest.flatten(new), strict=True)]


class Base(base_layer.BaseLayer):
  """A subclass lists its `_Slots` and defines `_Step`."""

  # Whether `_Step` takes sparse gradients: so if a row without gradient stays as it is.
  SPARSE = False

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params().Set(name=cls.__name__)
    carried.Rare(
      p, 'add_summary_in_apply', True, 'Whether `Apply`, outside a job, reports the rate.'
    )
    carried.Hints(p, 'A slot is named after its weight.', clear_variable_scope=None)
    carried.Refused(p, 'Gradients are summed in their own type.', use_bf16_gradients_ar=False)
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self._slots: dict[Any, list[tf.Variable]] = {}
    self._scalars: list[tf.Variable] | None = None
    self._shapes = collections.Counter[tf.TensorShape]()

  def CreateSlots(self, weights: Sequence[tf.Variable], prefix: str = '') -> None:
    """Makes the state for `weights`. `prefix` goes before the names of the rule's scalars."""
    if self._scalars is None:
      self._scalars = [
        variables.Scalar(prefix + name, variables.Kind.TRAINER, start, tf.float32)
        for name, start in self._Scalars().items()
      ]
    for weight in weights:
      if weight.ref() not in self._slots:
        self._shapes[weight.shape] += 1
        self._slots[weight.ref()] = [_CreateSlot(weight, x) for x in self._Slots(_OneLayer(weight))]

  def Accumulate(
    self, pairs: Sequence[VarGrad], weight: tf.Tensor, accepted: tf.Tensor
  ) -> tuple[Sequence[VarGrad], tf.Tensor]:
    """Takes one batch's gradients. Returns those to update with, and whether an update is due."""
    return pairs, accepted & (weight > 0)

  def Update(self, lr: Any, pairs: Sequence[VarGrad], due: tf.Tensor | None = None) -> list[Any]:
    """Moves the weights and slots, if `due`."""
    assert self._scalars is not None, 'CreateSlots comes first.'
    count = len(self._scalars)
    groups = [[weight, *self._slots[weight.ref()]] for weight, _ in pairs]

    def Compute(values: Tensors) -> Tensors:
      scalars, rest = values[:count], iter(values[count:])
      new = self._NextScalars(scalars)
      for (weight, grad), group in zip(pairs, groups, strict=True):
        w, *slots = (next(rest) for _ in group)
        rate, *shared = (tf.cast(x, w.dtype) for x in [lr, *scalars])
        if variables.SpecOf(weight).stacked or not self._TakesRows():
          grad = tf.convert_to_tensor(grad)
        new += self._StepOf(weight, rate, self._Decayed(rate, weight, w), grad, slots, shared)
      return new

    targets = self._scalars + [v for group in groups for v in group]
    return WriteIf(due, targets, Compute, mostly=not isinstance(self.parent, Accumulator))

  def Apply(self, lr: Any, var_grad: NestedMap, weight: Any = None) -> tf.Operation:
    """Returns an op that applies a nest of `VarGrad`s, for use outside a job."""
    pairs = [VarGrad(variable, sparse.Merge(grad)) for variable, grad in var_grad.Flatten()]
    self.CreateSlots([variable for variable, _ in pairs])
    weight = tf.cast(1 if weight is None else weight, tf.float32)
    ready, due = self.Accumulate(pairs, weight, tf.constant(True))
    lr = GetLrValue(lr)
    if self.params.add_summary_in_apply:
      self._ReportRate(lr)
    return tf.group([op for op in self.Update(lr, ready, due) if op is not None])

  def ComputeGradients(self, loss: tf.Tensor, vmap: NestedMap) -> NestedMap:
    """Returns a `VarGrad` for each variable of `vmap` that `loss` depends on."""
    vmap = variables.Distinct(vmap)
    pairs = map(VarGrad, vmap.Flatten(), tf.gradients(loss, vmap.Flatten()))
    return vmap.Pack(pairs).Filter(lambda pair: pair.grad is not None)

  def _ReportRate(self, lr: Any) -> None:
    """Adds a summary such as `sgd_lr`, named for the rule that the class is or extends."""
    rule = next(x for x in type(self).__mro__ if Base in x.__bases__)
    summary_utils.scalar(f'{rule.__name__.lower()}_lr', lr)

  def _Slots(self, weight: tf.Variable) -> list[Slot]:
    return []

  def _Scalars(self) -> dict[str, float]:
    """Returns the names and first values of the state that all weights share."""
    return {}

  def _NextScalars(self, scalars: Tensors) -> Tensors:
    return []

  def _TakesRows(self) -> bool:
    """Whether a sparse gradient reaches `_Step` as it is."""
    return self.SPARSE

  def _Decayed(self, lr: tf.Tensor, weight: tf.Variable, w: tf.Tensor) -> tf.Tensor:
    return w

  def _Step(self, lr: tf.Tensor, w: tf.Tensor, g: Any, slots: Tensors, scalars: Tensors) -> Tensors:
    """Returns the next weight, followed by the next slots."""
    raise NotImplementedError(f'{type(self).__name__} does not define _Step.')

  @functools.cached_property
  def _compiled(self) -> Callable[..., Tensors]:
    return islands.Compiled(lambda *args: list(self._Step(*args)))

  @functools.cached_property
  def _shared(self) -> Callable[..., Tensors]:
    # Inlined, it would be lowered for each call, and TensorFlow takes milliseconds over a root.
    apart = {'_noinline': True}
    return tf.function(
      lambda *args: list(self._Step(*args)), autograph=False, experimental_attributes=apart
    )

  def _StepOf(
    self, weight: tf.Variable, lr: tf.Tensor, w: tf.Tensor, g: Any, slots: Tensors, scalars: Tensors
  ) -> Tensors:
    """Is `_Step`, in the form that suits the weight."""
    return self._FormOfStep(weight, g)(lr, w, g, slots, scalars)

  def _FormOfStep(self, weight: tf.Variable, g: Any) -> Callable[..., Tensors]:
    if variables.SpecOf(weight).stacked:
      return self._StepByLayer
    stock = type(self)._Step.__module__ == __name__  # A user's may have effects, or any op.
    if not stock or sparse.IsSparse(g) or target.Current().kind != 'CPU':
      return self._Step
    # Uncompiled, a rule makes ten passes over a weight, whose shape is static in any step.
    if islands.Repays(weight) and step_context.IsUncompiledAndAlone():
      return self._compiled
    by_op = step_context.Current() and not target.Current().takes_marks  # `pjrt` lowers it whole.
    return self._shared if by_op and self._shapes[weight.shape] >= _MANY_ALIKE else self._Step

  def _StepByLayer(
    self, lr: tf.Tensor, w: tf.Tensor, g: Any, slots: Tensors, scalars: Tensors
  ) -> Tensors:
    """Is `_Step` for each layer of a stacked weight, as a rule may take the norm of one."""
    new = tf.vectorized_map(
      lambda one: list(self._Step(lr, one[0], one[1], one[2], scalars)), (w, g, slots), warn=False
    )
    return [tf.ensure_shape(x, old.shape) for x, old in zip(new, [w, *slots], strict=True)]


def _OneLayer(weight: tf.Variable) -> tf.Variable:
  """Returns a weight, or if it is stacked a description of one of its layers."""
  if not (spec := variables.SpecOf(weight)).stacked:
    return weight
  one = dataclasses.replace(spec, shape=spec.shape[1:], axes=spec.axes[1:], stacked=False)
  return specs.Declared(one, lambda _: weight)


def _CreateSlot(weight: tf.Variable, slot: Slot) -> tf.Variable:
  spec = variables.SpecOf(weight)
  layers, kept = range(spec.stacked), slot.kept_axes if slot.shape is None else []
  kept = None if kept is None else [*layers, *(i + len(layers) for i in kept)]
  spec = spec.Derived(f'/{slot.name}', variables.Kind.TRAINER, slot.start, kept)
  if slot.shape is not None:
    shape = (*spec.shape, *slot.shape)
    start = specs.Filled(shape, slot.start, spec.dtype)
    spec = dataclasses.replace(spec, shape=shape, initializer=start, axes=(), follows=None)
  return variables.Declare(spec)


class SGD(Base):
  """w -= lr * g."""

  SPARSE = True

  def _Step(self, lr: tf.Tensor, w: tf.Tensor, g: Any, slots: Tensors, scalars: Tensors) -> Tensors:
    return [sparse.Add(w, g, -lr * sparse.Values(g))]


class Momentum(Base):
  """m = alpha * m + g;  w -= lr * m, or with Nesterov's look-ahead lr * (alpha * m + g)."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('alpha', 0.9, 'Share of the velocity that a step keeps.')
    p.Define('use_nesterov', False, 'Whether to look ahead.')
    return p

  def _Slots(self, weight: tf.Variable) -> list[Slot]:
    return [Slot('Momentum')]

  def _Step(self, lr: tf.Tensor, w: tf.Tensor, g: Any, slots: Tensors, scalars: Tensors) -> Tensors:
    alpha = self.check.Number('alpha', 0, 1)
    m = alpha * slots[0] + g
    return [w - lr * (alpha * m + g if self.params.use_nesterov else m), m]


class RMSProp(Base):
  """v = decay * v + (1 - decay) * g^2;  m = momentum * m + lr * g / sqrt(v + epsilon);  w -= m."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('decay', 0.9, 'Decay of the mean square, which starts at 1.')
    p.Define('momentum', 0.9, 'Share of the last move that a step repeats.')
    p.Define('epsilon', 1.0, 'Added under the root.')
    return p

  def _Slots(self, weight: tf.Variable) -> list[Slot]:
    return [Slot('RMSProp', 1.0), Slot('RMSProp_1')]

  def _Step(self, lr: tf.Tensor, w: tf.Tensor, g: Any, slots: Tensors, scalars: Tensors) -> Tensors:
    number, (v, m) = self.check.Number, slots
    v = _Average(v, tf.square(g), number('decay', 0, 1))
    m = number('momentum', 0, 1) * m + lr * g * tf.math.rsqrt(v + number('epsilon', ends='(]'))
    return [w - m, v, m]


def _Average(average: tf.Tensor, value: Any, decay: Any) -> tf.Tensor:
  if sparse.IsSparse(value):
    return sparse.Add(average - average * (1 - decay), value, value.values * (1 - decay))
  return average + (value - average) * (1 - decay)


class Adagrad(Base):
  """v += g^2;  w -= lr * g / sqrt(v)  (Duchi et al., 2011)."""

  SPARSE = True

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('initial_accumulator_value', 1.0, 'Where v starts.')
    return p

  def _Slots(self, weight: tf.Variable) -> list[Slot]:
    return [Slot('Adagrad', self.check.Number('initial_accumulator_value', ends='(]'))]

  def _Step(self, lr: tf.Tensor, w: tf.Tensor, g: Any, slots: Tensors, scalars: Tensors) -> Tensors:
    v = sparse.Add(slots[0], g, tf.square(sparse.Values(g)))
    return [sparse.Add(w, g, -lr * sparse.Values(g) * tf.math.rsqrt(sparse.Rows(v, g))), v]


class AdaDelta(Base):
  """d = g * sqrt((u + epsilon) / (v + epsilon));  w -= lr * d  (Zeiler, 2012).

  v and u are the moving means of g^2 and d^2.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('decay', 0.95, 'Decay of both means.')
    p.Define('epsilon', 1e-8, 'Added under both roots.')
    return p

  def _Slots(self, weight: tf.Variable) -> list[Slot]:
    return [Slot('Adadelta'), Slot('Adadelta_1')]

  def _Step(self, lr: tf.Tensor, w: tf.Tensor, g: Any, slots: Tensors, scalars: Tensors) -> Tensors:
    decay, epsilon = self.check.Number('decay', 0, 1), self.check.Number('epsilon', ends='(]')
    v = _Average(slots[0], tf.square(g), decay)
    d = g * tf.sqrt(slots[1] + epsilon) * tf.math.rsqrt(v + epsilon)
    return [w - lr * d, v, _Average(slots[1], tf.square(d), decay)]


class Adam(Base):
  """w -= lr * sqrt(1 - beta2^t) / (1 - beta1^t) * m / (sqrt(v) + epsilon)  (Kingma and Ba, 2015).

  m and v are the moving means of g and g^2, and t counts updates.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('beta1', 0.9, 'Decay of m.')
    p.Define('beta2', 0.999, 'Decay of v.')
    p.Define('epsilon', 1e-6, 'Added to the root.')
    return p

  @classmethod
  def ParamsA(cls) -> hyperparams.InstantiableParams[Self]:
    """Returns params with beta2 0.997 and epsilon 1e-9."""
    return cls.Params().Set(beta2=0.997, epsilon=1e-9)

  @classmethod
  def ParamsB(cls) -> hyperparams.InstantiableParams[Self]:
    """Returns params with beta2 0.98 and epsilon 1e-9."""
    return cls.Params().Set(beta2=0.98, epsilon=1e-9)

  def _Slots(self, weight: tf.Variable) -> list[Slot]:
    return [Slot('Adam'), Slot('Adam_1')]

  def _Scalars(self) -> dict[str, float]:
    self.check.Number('epsilon', ends='(]')
    return {f'{beta}_power': self.check.Number(beta, 0, 1, '[)') for beta in ('beta1', 'beta2')}

  def _NextScalars(self, scalars: Tensors) -> Tensors:
    return [scalars[0] * self.params.beta1, scalars[1] * self.params.beta2]

  def _TakesRows(self) -> bool:
    # All rows move all the same, but no dense gradient is written and read.
    stock = not any(base_layer.Overrides(type(self), Adam, x) for x in ('_Step', '_StepOf'))
    on_cpu = target.Current().has_whole_weights_on_cpu
    return self.SPARSE or (stock and on_cpu and not step_context.IsUncompiledAndAlone())

  def _Step(self, lr: tf.Tensor, w: tf.Tensor, g: Any, slots: Tensors, scalars: Tensors) -> Tensors:
    p, square = self.params, sparse.WithValues(g, tf.square(sparse.Values(g)))
    m, v = _Average(slots[0], g, p.beta1), _Average(slots[1], square, p.beta2)
    rate = lr * tf.sqrt(1 - scalars[1]) / (1 - scalars[0])
    return [w - rate * m / (tf.sqrt(v) + p.epsilon), m, v]


class AdamW(Adam):
  """Adam, with w -= lr * weight_decay * w apart from it (Loshchilov and Hutter, 2019)."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('weight_decay', 0.01, 'Applies to the weights that L2 would apply to.')
    return p

  def _Decayed(self, lr: tf.Tensor, weight: tf.Variable, w: tf.Tensor) -> tf.Tensor:
    decay = self.check.Number('weight_decay')
    return w * (1 - lr * decay) if variables.SpecOf(weight).regularize else w


class Adafactor(Base):
  """Adam with the mean of g^2 kept by rows and columns only (Shazeer and Stern, 2018)."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('beta1', 0.0, 'Decay of the mean of the updates. 0 keeps none.')
    p.Define('beta2', 0.999, 'Decay of the mean of g^2, corrected for its start.')
    p.Define('decay_exponent_pow', None, 'If set, that decay is 1 - t^-pow in update t instead.')
    p.Define('multiply_by_parameter_scale', True, "Whether to scale the rate by the weight's RMS.")
    p.Define('clipping_threshold', None, "If set, a cap on the update's RMS before the rate.")
    p.Define('factored', True, 'Whether to factor over the two largest axes.')
    p.Define('min_dim_size_to_factor', 128, 'Both axes have to be at least this long.')
    carried.Rare(p, 'decay_exponent_offset', 0, 'With `decay_exponent_pow`, t is less by this.')
    carried.Hints(p, 'No step with a NaN or an infinity is applied.', cond_is_finite=False)
    return p

  def _Axes(self, shape: tf.TensorShape) -> list[int]:
    """Returns the two axes to factor over, the longest first, or none."""
    p = self.params
    axes = sorted(range(shape.rank), key=lambda axis: -shape[axis])[:2]
    return (
      axes if p.factored and len(axes) == 2 and shape[axes[1]] >= p.min_dim_size_to_factor else []
    )

  def _Slots(self, weight: tf.Variable) -> list[Slot]:
    factors = [
      Slot(f'Adafactor_{name}', kept_axes=[i for i in range(weight.shape.rank) if i != axis])
      for name, axis in zip(['vr', 'vc'], self._Axes(weight.shape), strict=False)
    ]
    momentum = [Slot('Adafactor_m')] if self.check.Number('beta1', 0, 1, '[)') else []
    return (factors or [Slot('Adafactor_v')]) + momentum

  def _Scalars(self) -> dict[str, float]:
    self.check.Number('beta2', 0, 1, '()')
    self.check.Number('decay_exponent_pow', ends='(]', optional=True)
    self.check.Number('clipping_threshold', ends='(]', optional=True)
    return {'adafactor_step': 1.0}

  def _NextScalars(self, scalars: Tensors) -> Tensors:
    return [scalars[0] + 1]

  def _Step(self, lr: tf.Tensor, w: tf.Tensor, g: Any, slots: Tensors, scalars: Tensors) -> Tensors:
    p, t = self.params, scalars[0]
    if p.decay_exponent_pow is None:
      decay = p.beta2 * (1 - p.beta2 ** (t - 1)) / (1 - p.beta2**t)
    else:
      decay = 1 - tf.maximum(t - p.decay_exponent_offset, 1) ** -p.decay_exponent_pow
    square = tf.square(g) + 1e-30
    if axes := self._Axes(w.shape):
      new = [
        _Average(v, tf.reduce_mean(square, a), decay) for v, a in zip(slots, axes, strict=False)
      ]
      rows, columns = map(tf.expand_dims, new, axes)
      update = (
        g * tf.math.rsqrt(rows / tf.reduce_mean(rows, axes[1], True)) * tf.math.rsqrt(columns)
      )
    else:
      new = [_Average(slots[0], square, decay)]
      update = g * tf.math.rsqrt(new[0])
    if p.clipping_threshold is not None:
      update /= tf.maximum(_Rms(update) / p.clipping_threshold, 1)
    update *= lr * tf.maximum(_Rms(w), 1e-3) if p.multiply_by_parameter_scale else lr
    if p.beta1:
      update = _Average(slots[-1], update, p.beta1)
      new.append(update)
    return [w - update, *new]


def _Rms(x: tf.Tensor) -> tf.Tensor:
  return tf.sqrt(tf.reduce_mean(tf.square(x)))


# Lingvo's names for the same rules.
AdamV2, XLAShardingAdafactor = Adam, Adafactor


class Accumulator(Base):
  """Updates once in `accum_steps` steps, as if their batches were one.

  Each batch counts by the weight of its loss. A batch with bad numbers is not counted.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('optimizer_tpl', Adam.Params(), 'The rule that makes the update.')
    p.Define('accum_steps', 5, 'Batches in one update.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.CreateChild('opt', params.optimizer_tpl)
    if isinstance(self.opt, Accumulator):
      self.check.Fail('optimizer_tpl', 'an update rule, not another Accumulator')
    self._writes: list[Any] = []

  def CreateSlots(self, weights: Sequence[tf.Variable], prefix: str = '') -> None:
    super().CreateSlots(weights, prefix)
    self.opt.CreateSlots(weights, prefix)

  def _Slots(self, weight: tf.Variable) -> list[Slot]:
    return [Slot('grad_accumulator/var')]

  def _Scalars(self) -> dict[str, float]:
    return {'accumulated_batches': 0.0, 'accumulated_weight': 0.0}

  def Accumulate(
    self, pairs: Sequence[VarGrad], weight: tf.Tensor, accepted: tf.Tensor
  ) -> tuple[Sequence[VarGrad], tf.Tensor]:
    assert self._scalars is not None, 'CreateSlots comes first.'
    counts = accepted & (weight > 0)
    batches = step_context.Read(self._scalars[0]) + tf.cast(accepted, tf.float32)
    total = step_context.Read(self._scalars[1]) + tf.where(counts, weight, 0.0)
    full = accepted & self._IsFull(batches, total)
    state, ready = [batches, total], []
    for variable, grad in pairs:
      share = tf.cast(weight, variable.dtype) * tf.convert_to_tensor(grad)
      state.append(
        step_context.Read(self._slots[variable.ref()][0])
        + tf.where(counts, share, tf.zeros([], share.dtype))
      )
      ready.append(VarGrad(variable, tf.math.divide_no_nan(state[-1], tf.cast(total, share.dtype))))
    targets = self._scalars + [self._slots[variable.ref()][0] for variable, _ in pairs]
    self._writes = [
      step_context.Write(variable, tf.where(full, tf.zeros([], value.dtype), value))
      for variable, value in zip(targets, state, strict=True)
    ]
    return ready, full & (total > 0)

  def Update(self, lr: Any, pairs: Sequence[VarGrad], due: tf.Tensor | None = None) -> list[Any]:
    return self._writes + self.opt.Update(lr, pairs, due)

  def _ReportRate(self, lr: Any) -> None:
    self.opt._ReportRate(lr)

  def _IsFull(self, batches: tf.Tensor, weight: tf.Tensor) -> tf.Tensor:
    return batches >= self.check.Integer('accum_steps')


class DynamicAccumulator(Accumulator):
  """Updates once the batches' weights add up to `min_accum_weight`."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params().Delete('accum_steps')
    p.Define('min_accum_weight', None, 'The weight of the losses in one update.')
    return p

  def _IsFull(self, batches: tf.Tensor, weight: tf.Tensor) -> tf.Tensor:
    return weight >= self.check.Number('min_accum_weight')


class CompositeOptimizer(Base):
  """Gives weights their own rules and fixed rates, by name."""

  DEFAULT = 'default_optimizer'

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'optimizer_map',
      None,
      "{pattern: (a rule's params, its rate)}. Weights that no pattern matches follow the entry "
      "'default_optimizer'. The learner's rate is used only where a rate is None.",
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self._entries = self.params.optimizer_map or {}
    rules = [rule for rule, _ in self._entries.values()]
    if self.DEFAULT not in self._entries or any(issubclass(x.cls, Accumulator) for x in rules):
      self.check.Fail('optimizer_map', f"a dict with '{self.DEFAULT}' and without an Accumulator")
    self.CreateChildren('rules', rules)

  def CreateSlots(self, weights: Sequence[tf.Variable], prefix: str = '') -> None:
    for i, (key, rule) in enumerate(zip(self._entries, self.rules, strict=True)):
      rule.CreateSlots([x for x in weights if self.KeyOf(x) == key], f'{prefix}rule_{i}/')

  def Update(self, lr: Any, pairs: Sequence[VarGrad], due: tf.Tensor | None = None) -> list[Any]:
    writes = []
    for (key, (_, rate)), rule in zip(self._entries.items(), self.rules, strict=True):
      if own := [pair for pair in pairs if self.KeyOf(pair.var) == key]:
        writes += rule.Update(lr if rate is None else GetLrValue(rate), own, due)
    return writes

  def _ReportRate(self, lr: Any) -> None:
    for (_, rate), rule in zip(self._entries.values(), self.rules, strict=True):
      rule._ReportRate(lr if rate is None else GetLrValue(rate))

  def KeyOf(self, weight: tf.Variable) -> str:
    """Returns the key of `optimizer_map` that a weight follows."""
    name = variables.SpecOf(weight).name + ':0'
    found = [key for key in self._entries if key != self.DEFAULT and re.match(key, name)]
    if len(found) > 1:
      self.check.Fail('optimizer_map', f'without two patterns for {name}, as are {found}')
    return found[0] if found else self.DEFAULT
