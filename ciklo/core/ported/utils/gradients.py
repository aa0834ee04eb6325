"""Gradients by hand, as nests of `VarGrad`. A job's own come from its learners."""

from collections.abc import Callable, Iterator, Mapping, Sequence
import contextlib
import re
from typing import Any

import tensorflow as tf

from ciklo.core.base import errors
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.ported.utils import arithmetic
from ciklo.core.ported.utils import nests
from ciklo.core.ported.utils import thread_state
from ciklo.core.state import step_context
from ciklo.core.state import variables
from ciklo.core.tensors import checks
from ciklo.core.tensors import shapes
from ciklo.core.training import optimizer
from ciklo.core.training import sparse

_TAPES = thread_state.ThreadLocalStack()


@contextlib.contextmanager
def GradientTape(*args: Any, **kwargs: Any) -> Iterator[tf.GradientTape]:
  """Is a `tf.GradientTape` from which `ComputeGradients` takes its gradients, when run eagerly."""
  with tf.GradientTape(*args, **kwargs) as tape, _TAPES.Pushed(tape):
    yield tape


def CurrentGradientTape() -> tf.GradientTape:
  """Returns the innermost `GradientTape`."""
  if not _TAPES.stack:
    raise RuntimeError('There is no tape outside `with py_utils.GradientTape()`.')
  return _TAPES.Top()


def _Value(x: Any) -> Any:
  """Returns what a step's `theta` has for a variable."""
  step = step_context.Current()
  return step.ValueOf(x) if step and isinstance(x, tf.Variable) else x


def ComputeGradientsSimple(
  loss_or_activations: Any,
  all_vars: Sequence[Any],
  grad_aggregation_method: Any = None,
  colocate_gradients_with_ops: bool = False,
  gate_gradients: bool = False,
  activations_grad: Any = None,
) -> list[Any]:
  """Returns the gradient by each of `all_vars`, or None. In a step they are of this replica."""
  if tf.executing_eagerly():
    return CurrentGradientTape().gradient(loss_or_activations, all_vars, activations_grad)
  return tf.compat.v1.gradients(
    loss_or_activations,
    list(map(_Value, all_vars)),
    activations_grad,
    colocate_gradients_with_ops=colocate_gradients_with_ops and not step_context.Current(),
    gate_gradients=gate_gradients,
    aggregation_method=grad_aggregation_method,
  )


def ComputeGradients(
  loss_or_activations: Any,
  vmap: NestedMap,
  grad_aggregation_method: Any = tf.AggregationMethod.EXPERIMENTAL_TREE,
  colocate_gradients_with_ops: bool = True,
  gate_gradients: bool = False,
  compute_gradients_fn: Callable[..., Sequence[Any]] | None = None,
  skip_zero_gradients: str | None = None,
  use_bf16_gradients_ar: bool = False,
  skip_none_gradients: bool = True,
  defer_crs_to_apply_grad: bool = False,
  activations_grad: Any = None,
  is_activations: bool = False,
  tpu_embedding_activations: NestedMap | None = None,
) -> NestedMap:
  """Returns a `VarGrad` for each weight or tensor of `vmap`, in its first place.

  Nothing is summed over replicas, so the three arguments on how that is done have no effect.
  `compute_gradients_fn` replaces `ComputeGradientsSimple`. With `is_activations`, the first
  argument is any tensor, and `activations_grad` is the gradient by it.
  """
  if tpu_embedding_activations:
    raise errors.UserError('Ciklo has no TPU embeddings. Use layers.SimpleEmbeddingLayer.')
  own = nests.Distinct(vmap).Filter(lambda x: getattr(x, 'trainable', True))
  if not own:
    raise errors.Refused('ComputeGradients got nothing that can be trained.')
  y = loss_or_activations if is_activations else shapes.HasRank(loss_or_activations, 0)
  options = grad_aggregation_method, colocate_gradients_with_ops, gate_gradients
  if compute_gradients_fn:
    grads = compute_gradients_fn(y, own.Flatten(), *options)
  else:
    grads = ComputeGradientsSimple(y, own.Flatten(), *options, activations_grad)
  pairs = own.Pack(map(optimizer.VarGrad, own.Flatten(), grads))
  return SkipNoneGradients(pairs) if skip_none_gradients else pairs


def SkipNoneGradients(var_grads: NestedMap) -> NestedMap:
  """Returns the pairs that have a gradient."""
  return var_grads.Filter(lambda pair: pair.grad is not None)


def GetTrainableVariables(
  scope: str, bprop_variable_filter: str | None, bprop_variable_exclusion: str | None, vmap: Any
) -> NestedMap:
  """Returns the weights whose names contain one pattern and not the other. `scope` is unused."""
  wanted, unwanted = bprop_variable_filter or '', bprop_variable_exclusion or '(?!)'
  return vmap.Filter(
    lambda x: x.trainable and re.search(wanted, x.name) and not re.search(unwanted, x.name)
  )


def _Changed(pairs: NestedMap, fn: Callable[[Any, tf.Tensor], tf.Tensor]) -> NestedMap:
  """Gives each pair the gradient `fn(pair, its values)`. A sparse one stays sparse."""
  return pairs.Transform(
    lambda x: optimizer.VarGrad(x[0], sparse.WithValues(x[1], fn(x, sparse.Values(x[1]))))
  )


def _Finite(pair: Any, values: tf.Tensor) -> tf.Tensor:
  return checks.CheckNumerics(values, f'Gradient for {pair[0].name} is not finite.')


def MaskGradients(var_grad: NestedMap, grad_mask: Mapping[str, Any]) -> NestedMap:
  """Multiplies each gradient by the factor under its variable's name."""
  return _Changed(var_grad, lambda pair, values: values * grad_mask[pair[0].name])


def ApplyGradMultiplier(vs_gs: NestedMap, grad_scale: Any = None) -> NestedMap:
  """Multiplies each gradient by `grad_scale`, or else by the `scale` that it is paired with."""

  def Scaled(pair: Any, values: tf.Tensor) -> tf.Tensor:
    factor = tf.cast(pair.scale if grad_scale is None else grad_scale, values.dtype)
    return _Finite(pair, values) * factor

  return _Changed(vs_gs, Scaled)


def ApplyGradNormClipping(vs_gs: NestedMap, norm: float = 1.0) -> NestedMap:
  """Caps the norm of each gradient."""
  return _Changed(vs_gs, lambda pair, values: tf.clip_by_norm(_Finite(pair, values), norm))


def HasNanOrInfGradient(var_grads: NestedMap) -> tf.Tensor:
  """Whether any gradient is not finite."""
  return tf.reduce_any([arithmetic.HasNanOrInf(pair[1]) for pair in var_grads.Flatten()])


def AdjustGradientsWithLpLoss(
  var_grads: Any, lp_regularizer_weight: Any, p: float = 2.0
) -> tuple[tf.Tensor, Any]:
  """Returns the penalty weight * sum |w|^p / p, and the pairs with its gradients added.

  Of a weight with a sparse gradient, only the rows that it names count, each once.
  """
  if p not in (1, 2):
    raise errors.Refused(f'AdjustGradientsWithLpLoss takes p of 1 or 2, not {p}.')
  spared = set(map(id, tf.compat.v1.get_collection(variables.SKIP_LP_REGULARIZATION)))
  terms = []

  def Adjusted(pair: Any) -> Any:
    variable, grad = pair
    if id(variable) in spared or not variables.SpecOf(variable).regularize:
      return pair
    w, share = tf.convert_to_tensor(_Value(variable)), 1.0
    if sparse.IsSparse(grad):
      counts = tf.math.unsorted_segment_sum(tf.ones_like(grad.values), grad.indices, tf.shape(w)[0])
      w, share = tf.gather(w, grad.indices), 1 / tf.gather(counts, grad.indices)
    slope = share * (w if p == 2 else tf.sign(w))
    terms.append(tf.cast(tf.reduce_sum(slope * w), tf.float32))
    values = sparse.Values(grad) + lp_regularizer_weight * slope
    return optimizer.VarGrad(variable, sparse.WithValues(grad, values))

  adjusted = nests.Transform(Adjusted, var_grads)
  return lp_regularizer_weight / p * tf.reduce_sum(terms), adjusted
