"""What Lingvo's code asks about where and how it runs."""

from collections.abc import Callable
import contextlib
import functools
from typing import Any

import tensorflow as tf

from ciklo.core.base import cluster_factory
from ciklo.core.ported.utils import thread_state
from ciklo.core.state import step_context

_SESSIONS = thread_state.ThreadLocalStack()
_eager_mode = False


def SetEagerMode(eager_mode: bool = True, test_mode: bool = False) -> None:
  """Has `test_utils.TestCase` run tests eagerly. TensorFlow's own mode is never changed."""
  global _eager_mode
  _eager_mode = eager_mode


def IsEagerMode() -> bool:
  """Whether `SetEagerMode` was called for. It is false in a step, which is always a graph."""
  return _eager_mode and not step_context.Current()


def use_xla() -> str:
  """Returns 'tpu' in a graph for one, and else '': a step does not know if it will be compiled."""
  return 'tpu' if cluster_factory.UseTpu() else ''


def use_gpu() -> bool:
  """Whether the graph has to suit XLA on a GPU, which the executor decides later."""
  return False


def use_stateless_vars_init() -> bool:
  """Whether initial weights follow from names and seeds alone, as they always do."""
  return True


def testonly_skip_norm_layers() -> bool:
  """Whether norms are left out, which Ciklo has no flag for."""
  return False


def IsTpuTraining(p: Any) -> bool:
  """Whether the layer of `p` is being built for a TPU, and not for an export."""
  return cluster_factory.UseTpu() and not p.is_inference


def RunOnTpuHost(func: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
  """Calls `func` in the step. On a TPU it has to compile like the rest."""
  return func(*args, **kwargs)


def tpu_host(func: Callable[..., Any]) -> Callable[..., Any]:
  """Is `RunOnTpuHost` as a decorator."""
  return functools.wraps(func)(lambda *args, **kwargs: RunOnTpuHost(func, *args, **kwargs))


def outside_all_rewrites() -> contextlib.AbstractContextManager[Any]:
  """Within it, ops have none of the enclosing control dependencies."""
  return tf.control_dependencies(None)


def SessionConfig(
  soft_placement: bool = True,
  inline: bool = True,
  cluster_def: Any = None,
  disable_meta_optimizer: bool = False,
) -> Any:
  """Returns the `ConfigProto` for a session of your own."""
  config = tf.compat.v1.ConfigProto(allow_soft_placement=soft_placement, cluster_def=cluster_def)
  config.graph_options.optimizer_options.do_function_inlining = inline
  rewrites = config.graph_options.rewrite_options
  rewrites.disable_meta_optimizer, rewrites.layout_optimizer = disable_meta_optimizer, rewrites.OFF
  return config


def UnitTestSessionScope(sess: Any) -> contextlib.AbstractContextManager[Any]:
  """Within it, `GetUnitTestSession` returns `sess`."""
  return _SESSIONS.Pushed(sess)


def GetUnitTestSession() -> Any:
  """Returns the session that a `test_utils.TestCase` has open, if any."""
  return _SESSIONS.Top()
