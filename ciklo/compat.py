"""The `tf` that task files import: `import ciklo.compat as tf`.

It is TensorFlow 2 with the graph-mode names of TensorFlow 1. Where both have a name, it means what
it does in Lingvo. Nothing in TensorFlow is changed. In a job's step its random ops repeat, and its
`while_loop` and `cond` carry the step's side effects.
"""

from collections.abc import Callable, Iterator
import importlib
from typing import Any

from absl import app
from absl import flags
from absl import logging
import tensorflow as _tf

from ciklo.core.ported.utils import control_flow as _control_flow
from ciklo.core.ported.utils import functions as _functions
from ciklo.core.ported.utils import random_ops as _random_ops
from ciklo.core.ported.utils import tf_names as _tf_names
from ciklo.core.state import step_context as _step_context
from ciklo.core.summaries import summary_utils as _summary_utils

tf1 = _tf.compat.v1
tf2 = _tf


class _Namespace:
  """A module of TensorFlow 2 with the names that only its namesake has, and with its `older`."""

  def __init__(self, name: str, *older: str, mostly_older: bool = False) -> None:
    self._name, self._older, self._mostly_older = name, older, mostly_older

  def _Modules(self, older_first: bool) -> Iterator[Any]:
    """Yields them one at a time, as the newer one may have to load Keras."""
    for root in (tf1, _tf) if older_first else (_tf, tf1):
      yield getattr(root, self._name) if self._name else root

  def __getattr__(self, name: str) -> Any:
    for module in self._Modules(self._mostly_older or name in self._older):
      if hasattr(module, name):
        return getattr(module, name)
    path = f'tensorflow.{self._name}'.rstrip('.')
    raise AttributeError(f"module '{path}' has no attribute '{name}'")

  def __dir__(self) -> list[str]:
    return sorted({*vars(self), *(name for module in self._Modules(False) for name in dir(module))})


def _InStep(name: str) -> Callable[..., Any]:
  """Returns a `tf.summary` function that also works in the loop."""

  def Summarize(*args: Any, **kwargs: Any) -> Any:
    return getattr(_summary_utils if _step_context.Current() else tf1.summary, name)(
      *args, **kwargs
    )

  return Summarize


_ROOT = _Namespace('', 'Variable', 'device', 'gradients', 'name_scope', 'where')
losses, metrics = (_Namespace(name, mostly_older=True) for name in ('losses', 'metrics'))
data, image, io, test, tpu, train = map(_Namespace, ['data', 'image', 'io', 'test', 'tpu', 'train'])
nn = _Namespace('nn', 'embedding_lookup', 'embedding_lookup_sparse')
saved_model = _Namespace('saved_model', 'load')
strings = _Namespace('strings', 'reduce_join', 'split')
summary = _Namespace('summary', 'audio')
vars(summary).update({name: _InStep(name) for name in ('histogram', 'image', 'scalar', 'text')})
vars(saved_model).update(load_v2=_tf.saved_model.load)

vars(nn).update(dropout=_random_ops.dropout)
random = _Namespace('random')
_DRAWS = 'categorical gamma multinomial normal poisson shuffle truncated_normal uniform'
vars(random).update({name: getattr(_random_ops, name) for name in _DRAWS.split()})
multinomial, truncated_normal = random.multinomial, random.truncated_normal
random_normal, random_shuffle, random_uniform = random.normal, random.shuffle, random.uniform

cond, while_loop = _control_flow.cond, _control_flow.while_loop
Defun, If, While = _functions.Defun, _tf_names.If, _tf_names.While
Empty, EmptyLike, InplaceUpdate = _tf_names.Empty, _tf_names.EmptyLike, _tf_names.InplaceUpdate
stateless_cache_dataset = _tf_names.stateless_cache_dataset
stateless_list_files = _tf_names.stateless_list_files
stateless_shuffle_dataset = _tf_names.stateless_shuffle_dataset
all_variables, tf2_enabled = tf1.global_variables, _tf.__internal__.tf2.enabled
AutoTrackable, while_loop_v2 = _tf.__internal__.tracking.AutoTrackable, _tf.while_loop

# Lingvo's has these modules of TensorFlow's, which have no public names.
_INNER = {
  'core.protobuf': 'config_pb2',
  'python.data.ops': 'dataset_ops',
  'python.data.util': 'random_seed',
  'python.framework': 'ops tensor_conversion_registry',
  'python.ops': 'array_ops check_ops embedding_ops functional_ops inplace_ops math_ops '
  'gen_dataset_ops gen_io_ops',
  'python.trackable': 'autotrackable',
}


def __getattr__(name: str) -> Any:
  if name == '__path__':  # This is a module, not a package.
    raise AttributeError(name)
  for package, modules in _INNER.items():
    if name in modules.split():
      return importlib.import_module(f'tensorflow.{package}.{name}')
  return getattr(_ROOT, name)
