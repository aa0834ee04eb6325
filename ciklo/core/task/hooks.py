"""Methods that Lingvo's trainer calls and a job does not. A job refuses a layer with its own."""

from collections.abc import Iterable
import inspect
import logging
import types
from typing import Any

from ciklo.core.base import errors
from ciklo.core.config import hyperparams
from ciklo.core.inputs import base_input_generator
from ciklo.core.layers import embedding
from ciklo.core.layers import fake_quant
from ciklo.core.layers.attention import multi_headed
from ciklo.core.layers.attention import time_major
from ciklo.core.model import base_layer
from ciklo.core.task import base_model
from ciklo.core.task import lacking
from ciklo.core.task import multitask
from ciklo.core.training import learner
from ciklo.core.training import optimizer

log = logging.getLogger('ciklo')

_GRADIENTS = "Change gradients in the task's `AdjustGradients`."
HOOKS: list[tuple[type, str, str]] = [
  (
    base_layer.BaseLayer,
    'PostTrainingStepUpdate PostEmaUpdate',
    'Call `py_utils.UpdateState` in `FProp`.',
  ),
  (
    base_layer.BaseLayer,
    '_SelfVariableScope',
    'Define `_child_variable_scope_override` around it.',
  ),
  (
    multi_headed.MultiHeadedAttention,
    'AttenProbs',
    'Define `_Logits`, `_Probs` or `_Context`, which have the heads ahead of the time.',
  ),
  (
    time_major.BaseAttentionLayer,
    '_UpdatePaddingWithPackedInputMask',
    'Define `ComputeContextVectorWithSource`.',
  ),
  (
    base_input_generator.BaseInputGenerator,
    'CreateTpuEnqueueOps TpuDequeueBatch CreateCpuPassthroughEnqueueOps DequeueCpuPassthrough '
    'CreateTpuEmbeddingEnqueueOps PreprocessTpuEmbeddingInputBatch InfeedSetupGraph '
    'DeviceLoopSetupEager',
    'The executor feeds devices; change batches in `_InputBatch`.',
  ),
  (base_model.BaseTask, 'PostTrainingLoop', 'Use `ProcessFPropResults`.'),
  (base_model.BaseTask, 'BProp _BPropForVariables _BPropGenTrainOps', _GRADIENTS),
  (base_model.BaseTask, '_FPropResult _FPropSplitInputBatch _FPropTpu', 'Define `FProp`.'),
  (base_model.BaseTask, 'GetInputBatch', "Define the input's `_PreprocessInputBatch`."),
  (base_model.BaseTask, 'ApplyExponentialMovingAverage', 'Set `train.ema_schedule`.'),
  (
    multitask.MultiTaskModel,
    'ConstructFPropGraph ConstructFPropBPropGraph ConstructDecodeGraph ConstructPostTrainingLoop '
    'ProcessFPropResults',
    "Define a task's `FProp`, `Decode` or `ProcessFPropResults`.",
  ),
  (
    learner.Learner,
    'Apply AdjustGradients ScaleGradients ComputeLosses _ComputeLossesAndGradients '
    '_CustomComputeGradientsFn _GetGlobalGradScale',
    _GRADIENTS,
  ),
  (learner.Learner, 'GetTrainableVariables', 'Define `Select`.'),
  (learner.Learner, 'ApplyPostTrainingLoop', 'Use `ProcessFPropResults`.'),
  (
    optimizer.Base,
    'GetOptimizer Apply ComputeGradients GetLrScheduleValue ApplyPostTrainingLoop',
    'Define `_Slots` and `_Step`.',
  ),
]


CALL_IT = "Lingvo's class calls it and Ciklo's does not. Call it from your own `FProp`."


def WayOut(cls: type, method: str) -> str | None:
  """Returns what to do in place of defining a method in a subclass, if a job would not call it."""
  found = (text for base, names, text in HOOKS if issubclass(cls, base) and method in names.split())
  return next(found, None)


def RefusePrograms(programs: Iterable[hyperparams.Params]) -> None:
  """Raises UserError for a user's program or schedule with a method, as none is ever built."""
  for cls in (x for p in programs for x in p.cls.__mro__[:-1]):
    for name in (k for k, x in vars(cls).items() if inspect.isfunction(x)):
      raise errors.UserError(f'a job would not call {cls.__name__}.{name}. Loop with a `Driver`.')


def Refuse(roots: Iterable[base_layer.BaseLayer]) -> None:
  """Raises UserError if a layer under `roots` defines one."""
  for cls in dict.fromkeys(type(layer) for root in roots for layer in root.Walk()):
    for base, names, way_out in (hook for hook in HOOKS if issubclass(cls, hook[0])):
      # This domain's own `PostTrainingStepUpdate` only does by hand what it does within a step.
      stock = (
        fake_quant.PassiveAsymQDomain if issubclass(cls, fake_quant.PassiveAsymQDomain) else base
      )
      for name in (x for x in names.split() if base_layer.Overrides(cls, stock, x)):
        raise errors.UserError(f'a job would not call {cls.__name__}.{name}. {way_out}')
    if issubclass(cls, embedding.SimpleEmbeddingLayer) and _HasOnlyOwnFProp(cls):
      log.warning(
        "%s.EmbLookup does not go through its FProp, as Lingvo's does. If it should, define "
        'EmbLookup in place of FProp.',
        cls.__name__,
      )
    if issubclass(cls, base_model.BaseTask) and hasattr(cls, 'Export'):
      log.warning('a job does not call %s.Export. Call it once training has ended.', cls.__name__)
    own = [vars(x) for x in cls.__mro__[:-1] if not x.__module__.startswith('ciklo.')]
    for name in (x for x, called in lacking.Of(cls).items() if called and hasattr(cls, x)):
      if not any(name in _Named(value) for x in own for key, value in x.items() if key != name):
        raise errors.UserError(f'a job would not call {cls.__name__}.{name}. {CALL_IT}')


def _HasOnlyOwnFProp(cls: Any) -> bool:
  own = [not x.__module__.startswith('ciklo.') for x in (cls.FProp, cls.EmbLookup)]
  return own == [True, False]


def _Named(member: Any) -> set[str]:
  """Returns the attributes that the code of a method or a property names."""
  if isinstance(member, types.CodeType):
    return set(member.co_names).union(*map(_Named, member.co_consts))
  inner = [getattr(member, x, None) for x in ('__code__', '__wrapped__', 'fget', 'func')]
  return set().union(*(_Named(x) for x in inner if x is not None))
