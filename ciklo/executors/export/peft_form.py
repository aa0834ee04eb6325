"""A model's low-rank adapters alone, as the `peft` library stores them."""

import functools
import itertools
import math
from typing import Any

import numpy as np

from ciklo.core.base import errors
from ciklo.core.layers import adapters
from ciklo.core.state import lazy
from ciklo.core.state import variables
from ciklo.core.task import base_model
from ciklo.core.text import hub_weights
from ciklo.executors.export import hub_layout
from ciklo.executors.export import tensor_files

CONFIG, WEIGHTS = 'adapter_config.json', 'adapter_model.safetensors'
_PREFIX = 'base_model.model.'
_WAY_OUT = 'Leave out --adapters, to merge them.'


def Plan(
  layer: Any, layout: hub_layout.Layout, settings: Any, base: str
) -> tuple[dict[str, Any], dict[str, tensor_files.Planned]]:
  """Returns the config and the arrays. `settings` is `train.lora`; `base` is the adapted model."""
  if not layout.adapters:
    raise errors.UserError('--adapters needs a model that was trained with train.lora.rank.')
  projections = {x.vars.w.ref() for x in layer.Walk() if isinstance(x, adapters.Projection)}
  arrays: dict[str, tensor_files.Planned] = {}
  ranks, whole, rows_are_inputs = {}, [], False
  for module, group in itertools.groupby(layout.entries, lambda name: name.rpartition('.')[0]):
    names = list(group)
    parts = [part for name in names for part in layout.entries[name].parts]
    adapted = [x.variable.ref() for x in parts if x.variable.ref() in layout.adapters]
    trained = [x.variable for x in parts if not variables.IsFrozen(x.variable)]
    if (adapted or trained) and (why := _Obstacle(layout, names, adapted, trained, projections)):
      raise errors.UserError(f"{module} cannot be written in peft's form: {why}. {_WAY_OUT}")
    if trained:
      whole.append(module)
      arrays |= {_PREFIX + name: layout.Merged(name) for name in names}
    elif adapted:
      entry, one = layout.entries[f'{module}.weight'], layout.adapters[adapted[0]]
      ranks[module], inputs = len(adapted) * settings.rank, one.a.shape[-2]
      outputs = sum(math.prod(x.shape) for x in entry.parts) // inputs
      for i, shape in enumerate([(ranks[module], inputs), (outputs, ranks[module])]):
        make = functools.partial(_Factor, layout, entry.parts, inputs, i)
        arrays[f'{_PREFIX}{module}.lora_{"AB"[i]}.weight'] = tensor_files.Planned(shape, make)
      rows_are_inputs = entry.transposed == one.transposed
  alpha = settings.alpha or settings.rank
  fused = {module: rank for module, rank in ranks.items() if rank != settings.rank}
  is_task = isinstance(layer, base_model.BaseTask)
  config = {
    'peft_type': 'LORA',
    'task_type': getattr(layer, 'PEFT_TASK', 'CAUSAL_LM' if is_task else None),
    'base_model_name_or_path': base,
    'r': settings.rank,
    'lora_alpha': alpha,
    'lora_dropout': settings.dropout_prob,
    'target_modules': list(ranks),
    'rank_pattern': fused,
    'alpha_pattern': {module: alpha * (rank // settings.rank) for module, rank in fused.items()},
    'modules_to_save': whole or None,
    'fan_in_fan_out': rows_are_inputs,
    'bias': 'none',
    'inference_mode': True,
  }
  return config, arrays


def CheckBase(layer: Any, layout: hub_layout.Layout, base: str) -> None:
  """Refuses frozen weights that are not those of the pretrained model, as after a warm start."""
  source = hub_weights.Weights(base, layer.WEIGHTS_PREFIX)
  layer.DealWeights(source)
  for name, entry in layout.entries.items():
    for part in (x for x in entry.parts if variables.IsFrozen(x.variable)):
      own, given = layout.Read(part), source.values[part.variable.ref()]
      given = given if part.row is None else lazy.Row(given, part.row)
      if not np.array_equal(own, np.asarray(given, own.dtype)):
        raise errors.UserError(
          f'the adapters were trained on another {name} than that of {base}, so they do not fit '
          f'that model. {_WAY_OUT}'
        )


def _Obstacle(
  layout: hub_layout.Layout,
  names: list[str],
  adapted: list[Any],
  trained: list[Any],
  projections: set[Any],
) -> str:
  if layout.tied.intersection(names):
    return 'it gives the logits too, and peft would change the embeddings alone'
  if adapted and trained:
    return f'it has an adapter, and {variables.SpecOf(trained[0]).name} is trained as well'
  others = [variables.SpecOf(ref.deref()).name for ref in adapted if ref not in projections]
  return f"{others[0]} has an adapter, and is no projection's matrix" if others else ''


def _Factor(
  layout: hub_layout.Layout, parts: list[hub_layout.Part], inputs: int, index: int
) -> np.ndarray:
  """Returns A or B. Adapters side by side are one of their ranks' sum, with B in blocks."""
  ends = np.cumsum([math.prod(x.shape) // inputs for x in parts])
  blocks = []
  for part, end in zip(parts, ends, strict=True):
    if part.variable.ref() in layout.adapters:
      a, b = layout.Factors(part)
      blocks.append(np.pad(b, [(0, 0), (end - b.shape[1], ends[-1] - end)]) if index else a.T)
  return np.concatenate(blocks).T if index else np.concatenate(blocks)
