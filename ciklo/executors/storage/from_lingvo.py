"""Completes a checkpoint that Lingvo wrote, so that training can go on from it."""

from collections.abc import Mapping
import logging

import numpy as np
import tensorflow as tf

from ciklo.core.state import variables

log = logging.getLogger('ciklo')

# Ciklo's own state. Every checkpoint of Ciklo's has the first.
_MARK = 'input_position'
_OWN = (_MARK, 'skipped_steps', 'accumulated_', 'grad_accumulator/', 'loss_scale/', '_global_step')


def Completed(
  values: Mapping[str, np.ndarray], wanted: Mapping[str, tf.Variable], prefix: str
) -> tuple[dict[str, np.ndarray], dict[str, tf.Variable]]:
  """Returns the values, and those of `wanted` that are not to keep their initial ones."""
  asked, own = (any(x.partition('/')[0] == _MARK for x in names) for names in (wanted, values))
  if own or not asked or variables.GLOBAL_STEP not in values:
    return dict(values), dict(wanted)
  lacking = [
    name
    for name, variable in wanted.items()
    if name not in values and variables.SpecOf(variable).kind is variables.Kind.TRAINER
  ]
  counts = {name: values[variables.GLOBAL_STEP] for name in lacking if 'ema_updates' in name}
  fresh = [name for name in lacking if name not in counts]
  log.info('%s is taken as one of Lingvo: the input, and any accumulation, start anew.', prefix)
  if lost := [name for name in fresh if not any(part in name for part in _OWN)]:
    log.warning('%s lacks %s, so %d slots start anew too.', prefix, lost[0], len(lost))
  return {**values, **counts}, {name: x for name, x in wanted.items() if name not in fresh}
