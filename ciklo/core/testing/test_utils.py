"""For unit tests of layers and tasks, in graph mode."""

from collections.abc import Callable, Iterator, Sequence
import contextlib
import functools
import inspect
import re
from typing import Any

from absl import flags
import numpy as np
import tensorflow as tf

from ciklo.core.ported.utils import clusters
from ciklo.core.ported.utils import gradients
from ciklo.core.ported.utils import modes
from ciklo.core.state import as_eager
from ciklo.core.state import variables

FLAGS = flags.FLAGS
main = tf.test.main
_GOLDEN = re.compile(r'(\bCompareToGoldenSingleFloat\([^,]+,) *[-+.\deE]+, *')


class _EagerSession:
  """Stands in for a session. It calls what `DefineAndTrace` has made."""

  def __init__(self, evaluate: Callable[[Any], Any]) -> None:
    self._evaluate = evaluate

  def run(self, fetches: Any, feed_dict: dict[tf.TensorSpec, Any] | None = None) -> Any:
    def Value(x: Any) -> Any:
      specs = x.structured_input_signature[0] if callable(x) else None
      by_name = {spec.name: tf.constant(v, spec.dtype) for spec, v in (feed_dict or {}).items()}
      return x if specs is None else x(*tf.nest.map_structure(lambda s: by_name[s.name], specs))

    return self._evaluate(tf.nest.map_structure(Value, fetches))


class TestCase(tf.test.TestCase):
  """Runs each test in a graph of its own, for `self.session()` and `self.evaluate`.

  After `py_utils.SetEagerMode()` it runs them eagerly. Inputs keep their order.
  """

  def setUp(self) -> None:
    FLAGS.mark_as_parsed()  # Under pytest nothing else does, and temporary files need it.
    super().setUp()
    scopes = contextlib.ExitStack()
    self.addCleanup(scopes.close)
    if not modes.IsEagerMode():
      seed = tf.compat.v1.get_seed(0)[0]
      scopes.enter_context(tf.Graph().as_default()).seed = seed
    scopes.enter_context(clusters.SetRequireSequentialInputOrder(True)).params.in_unit_test = True
    scopes.enter_context(as_eager.Scope())
    variables.GlobalStep()

  def _create_session(self, *args: Any, **kwargs: Any) -> Any:
    """Gives each kind of session that TensorFlow's class opens a global step of 0."""
    session = super()._create_session(*args, **kwargs)
    with session.graph.as_default():
      session.run(variables.GlobalStep().initializer)
    return session

  @contextlib.contextmanager
  def session(self, *args: Any, **kwargs: Any) -> Iterator[Any]:
    """Yields a session whose graph has a global step."""
    if modes.IsEagerMode():
      yield _EagerSession(self.evaluate)
      return
    with super().session(*args, **kwargs) as opened, modes.UnitTestSessionScope(opened):
      yield opened

  def SetEval(self, mode: bool) -> clusters.Cluster:
    """Returns a scope within which `do_eval` is `mode`."""
    return clusters.SetEval(mode)

  def GetScalarSummaryValues(
    self, logdir: str, tags: Sequence[str] | None, is_tf2_writer: bool = False
  ) -> dict[str, dict[int, float]]:
    """Returns the values, by tag and step, in a folder's event files, whoever wrote them."""
    found: dict[str, dict[int, float]] = {}
    for path in sorted(tf.io.gfile.glob(f'{logdir}/events.out.tfevents.*')):
      for event in tf.compat.v1.train.summary_iterator(path):
        for entry in (x for x in event.summary.value if tags is None or x.tag in tags):
          if entry.HasField('simple_value'):
            found.setdefault(entry.tag, {})[event.step] = entry.simple_value
          elif entry.HasField('tensor') and not entry.tensor.tensor_shape.dim:
            found.setdefault(entry.tag, {})[event.step] = tf.make_ndarray(entry.tensor).item()
    return found

  def GetScalarSummaryValuesTF2(
    self, logdir: str, tags: Sequence[str] | None = None
  ) -> dict[str, dict[int, float]]:
    """The same, by default of all tags."""
    return self.GetScalarSummaryValues(logdir, tags or None)


def _OnlyIn(eager: bool, test: Callable[..., Any]) -> Callable[..., Any]:
  @functools.wraps(test)
  def Run(self: TestCase, *args: Any, **kwargs: Any) -> Any:
    if modes.IsEagerMode() != eager:
      self.skipTest(f'It needs {"eager" if eager else "graph"} mode.')
    return test(self, *args, **kwargs)

  return Run


def SkipIfEager(test_func: Callable[..., Any]) -> Callable[..., Any]:
  """Decorates a test that needs a graph."""
  return _OnlyIn(False, test_func)


def SkipIfNonEager(test_func: Callable[..., Any]) -> Callable[..., Any]:
  """Decorates a test that needs `py_utils.SetEagerMode()`."""
  return _OnlyIn(True, test_func)


class TapeIfEager(contextlib.ExitStack):
  """Within it, `gradient` works in either mode. The keywords are those of `tf.GradientTape`."""

  def __init__(self, **kwargs: Any) -> None:
    super().__init__()
    self._options = {'persistent': True} | kwargs
    self._tape: Any = None

  def __enter__(self) -> 'TapeIfEager':
    if tf.executing_eagerly():
      self._tape = self.enter_context(gradients.GradientTape(**self._options))
    return self

  def watch(self, *tensors: Any) -> None:
    """Marks what `gradient` will be asked for."""
    if self._tape:
      self._tape.watch(tensors)

  def gradient(self, ys: Any, xs: Any) -> Any:
    """Returns the gradients of the sum of `ys`."""
    return self._tape.gradient(ys, xs) if self._tape else tf.gradients(ys, xs)


def DefineAndTrace(*tensor_specs_or_placeholders: Any) -> Callable[[Callable[..., Any]], Any]:
  """Returns a decorator that turns a function into what `sess.run` takes.

  In a graph its arguments are placeholders, and in eager mode `tf.TensorSpec`s with names.
  """
  if not modes.IsEagerMode():
    return lambda fn: fn(*tensor_specs_or_placeholders)
  return lambda fn: tf.function(fn, autograph=False).get_concrete_function(
    *tensor_specs_or_placeholders
  )


def ReplaceGoldenSingleFloat(old: str, float_value: float) -> str:
  """Returns a line that calls `CompareToGoldenSingleFloat`, with another number written down."""
  new, count = _GOLDEN.subn(rf'\1 {float_value:f}, ', old, 1)
  if not count:
    raise ValueError(f'{old!r} gives CompareToGoldenSingleFloat no number.')
  return new


def ReplaceGoldenStackAnalysis(new_float_value: float) -> tuple[str, int, str, str]:
  """Returns the file and index of the nearest such line that is running, it, and its new form."""
  for frame in inspect.stack():
    if _GOLDEN.search(line := ''.join(frame.code_context or [])):
      return frame.filename, frame.lineno - 1, line, ReplaceGoldenSingleFloat(line, new_float_value)
  raise ValueError('No running line gives CompareToGoldenSingleFloat a number.')


def CompareToGoldenSingleFloat(testobj: Any, v1: Any, v2: Any, *args: Any, **kwargs: Any) -> None:
  """Asserts that a value is close to the one that the test has written down."""
  testobj.assertAllClose(v1, v2, *args, **kwargs)


def PickEveryN(np_arr: np.ndarray, step: int = 1) -> np.ndarray:
  """Returns every `step`-th value of the flattened array."""
  return np_arr.flatten()[::step]


def ComputeNumericGradient(
  sess: Any,
  y: tf.Tensor,
  x: Any,
  delta: float = 1e-4,
  step: int = 1,
  extra_feed_dict: dict[Any, Any] | None = None,
) -> np.ndarray:
  """Returns central differences of a scalar by every `step`-th value of a tensor or variable."""
  given = extra_feed_dict or {}
  start = np.array(sess.run(x, given))

  def At(value: np.ndarray) -> Any:
    if not isinstance(x, tf.Variable):
      return sess.run(y, {**given, x: value})
    sess.run(x.initializer, {x.initializer.inputs[1]: value.copy()})
    return sess.run(y, given)

  return _Differences(At, start, delta, step)


def ComputeNumericGradientEager(
  fy: Callable[[np.ndarray], Any], x: Any, delta: float = 1e-4, step: int = 1
) -> np.ndarray:
  """Is `ComputeNumericGradient` for a function of the values of `x`, which it may assign."""
  return _Differences(fy, tf.convert_to_tensor(x).numpy(), delta, step)


def _Differences(
  at: Callable[[np.ndarray], Any], start: np.ndarray, delta: float, step: int
) -> np.ndarray:
  result = np.zeros_like(start)
  for i in range(0, start.size, step):
    move = np.zeros_like(start)
    move.flat[i] = delta
    result.flat[i] = np.squeeze(at(start + move) - at(start - move)) / (2 * delta)
  at(start)  # Puts a variable back.
  return result
