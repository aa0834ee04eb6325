"""What every engine has to do. A new one joins `ENGINES`, and nothing else here names any."""

import threading

import numpy as np
import pytest
import tensorflow as tf

from ciklo.core import py_utils
from ciklo.core.state import step_context
from ciklo.core.state import variables
from ciklo.core.tensors import checks
from ciklo.executors import engines
from ciklo.executors.base import monitor
from ciklo.executors.engine import options
from ciklo.executors.engine import protocol
from ciklo.executors.session.devices import local
from ciklo.executors.storage import checkpoints
from ciklo.executors.tracing import batches
from ciklo.executors.tracing import steps

ENGINES = {
  'session, compiled': lambda: (local.Open('cpu', 1), options.Options(options.LoopForm.XLA)),
  'session, two replicas': lambda: (local.Open('cpu', 2), options.Options()),
  'pjrt': lambda: (engines.Local('pjrt'), options.Options()),
  'pjrt, two devices': lambda: (engines.Local('pjrt', 2), options.Options()),
}
ROWS, CAPACITY = 2, 4
SPEC = py_utils.NestedMap(x=tf.TensorSpec([ROWS]))


class Job:
  """A step that adds all of its batch to `total`, and keeps each row's last value."""

  def __init__(self, engine):
    self.engine, self.traces = engine, 0
    with engine.Building():
      self.total = variables.Scalar('total', variables.Kind.WEIGHT, 100, tf.float32)
      spec = variables.Spec('last', variables.Kind.PER_REPLICA)
      self.last = variables.Create(spec, [ROWS], tf.float32, lambda: tf.zeros([ROWS]))
      tracer = steps.Tracer(engine.store, engine.Replicas, SPEC, ROWS, True, {}, [self.last])
      self.step = tracer.Trace('add', self._Body, commit=True)

  def _Body(self, batch):
    self.traces += 1
    [added] = step_context.CurrentReplicas().Sum([tf.reduce_sum(batch.x)])
    step_context.Write(self.total, step_context.Read(self.total) + added)
    before = step_context.Read(self.last)
    step_context.Write(self.last, batch.x)
    count = variables.Scalar('count', variables.Kind.SUMMED)  # It is made during the trace.
    seen = py_utils.Scan(lambda c, _: (c, step_context.Read(count)), 0, tf.range(1))[1][0]
    step_context.Increment(count, 1)
    checks.Check(batch.x >= 0, 'x is negative')
    return {'mean': (tf.reduce_mean(batch.x), ROWS)}, {'before': before, 'seen': seen}

  def Call(self, *fresh):
    segments = [protocol.Segment(self.step, CAPACITY, one) for one in fresh or [False]]
    return self.engine.Plan('call', segments)

  def Stack(self, count, first=1):
    """Returns `count` steps whose rows count up, and their values [steps, replicas, rows]."""
    shape = count, self.engine.num_replicas, ROWS
    x = np.arange(first, first + np.prod(shape), dtype=np.float32).reshape(shape)
    return batches.Batches(py_utils.NestedMap(x=x), np.full(count, x[0].size), np.ones(count)), x

  def Outputs(self, result):
    return [self.step.PackOutputs(arrays, {}) for arrays in result.outputs]


@pytest.fixture(params=ENGINES)
def job(request):
  engine = engines.Open(*ENGINES[request.param](), monitor.Monitor(), 0)
  yield Job(engine)
  engine.Close()


def test_an_engine_has_every_member_of_the_protocol(job):
  members = {*protocol.Engine.__annotations__, *(x for x in dir(protocol.Engine) if x[0] != '_')}
  assert {'Plan', 'Store', 'store'} <= members <= set(dir(job.engine))


def test_compiling_changes_nothing_and_a_call_runs_any_number_of_steps(job):
  call, replicas = job.Call(), job.engine.num_replicas
  call.Compile()
  assert job.engine.Read(['total', 'count']) == {'total': 100, 'count': 0} and job.traces == 1
  total, done = 100, 0
  for count in (CAPACITY, 1):
    stack, x = job.Stack(count)
    [result] = call.Run([stack])
    assert list(result.totals.sums[:2]) == [x.sum(), x.size]
    assert list(job.Outputs(result)[-1]['seen']) == [replicas * (done + i) for i in range(count)]
    total, done = total + x.sum(), done + count
    assert job.engine.Read(['total', 'count']) == {'total': total, 'count': replicas * done}


def test_loops_of_a_call_run_in_order_and_replicas_keep_their_own_state(job):
  (first, a), (second, b) = job.Stack(2), job.Stack(2, first=50)
  _, skipped, going_on, fresh = job.Call(False, False, False, True).Run(
    [first, None, second, first]
  )
  assert not np.any(skipped.totals.sums)
  for replica, (kept, anew) in enumerate(zip(*map(job.Outputs, (going_on, fresh)), strict=True)):
    np.testing.assert_array_equal(kept['before'], [a[1, replica], b[0, replica]])
    np.testing.assert_array_equal(anew['before'], [np.zeros(ROWS), a[0, replica]])
  np.testing.assert_array_equal(job.engine.Read()['last'], a[1].ravel())
  job.engine.Clear([job.last])
  assert not job.engine.Read()['last'].any()


def test_a_failed_check_names_its_first_step_whichever_replica_it_was_on(job):
  stack, x = job.Stack(3)
  x[1:, -1, 0] = -1
  [result] = job.Call().Run([stack])
  assert dict(zip(job.step.checks, result.totals.failed_at, strict=True)) == {'x is negative': 1}


def test_what_is_written_reaches_every_replica_and_a_snapshot_holds_still(job, tmp_path):
  call, (stack, x) = job.Call(), job.Stack(1)
  call.Run([stack])
  rows = np.arange(x.size, dtype=np.float32)
  job.engine.Write({'total': np.float32(7), 'last': rows})
  finish = checkpoints.Folder(str(tmp_path)).Begin(0, job.engine.Store)
  expected, collected = job.engine.Read(), {}
  [result] = call.Run([stack])
  np.testing.assert_array_equal(np.ravel([out['before'] for out in job.Outputs(result)]), rows)
  assert job.engine.Read(['total']) == {'total': 7 + x.sum()}
  thread = threading.Thread(target=lambda: collected.update(checkpoints.Read(finish())))
  thread.start(), thread.join()
  np.testing.assert_equal(collected, expected)
  assert collected['total'] == 7


@pytest.mark.parametrize('resumed, total', [(False, 3), (True, 100)])
def test_first_values_are_for_a_new_run_alone(job, resumed, total):
  job.engine.StartFrom(lambda: {'total': np.float32(3)})
  if resumed:
    job.engine.Write({variables.GLOBAL_STEP: np.int64(5)})
  job.engine.Initialize()
  assert job.engine.Read(['total']) == {'total': total}


def test_a_host_function_sees_the_present_values(job):
  scaled = job.engine.HostFunction(lambda x: x * step_context.Read(job.total), tf.TensorSpec([]))
  assert scaled(2) == 200
  job.engine.Write({'total': np.float32(1)})
  assert scaled(2) == 2
