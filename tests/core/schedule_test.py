import numpy as np
import pytest
import tensorflow as tf

from ciklo.core import early_stop
from ciklo.core import errors
from ciklo.core import py_utils
from ciklo.core import schedule
from tests.support import classes
from tests.support import vectors


def test_every_schedule_has_its_values_checked():
  cases = vectors.Load('schedules') + vectors.Load('dev_based_schedule')
  unchecked = classes.Below(schedule.BaseSchedule) - {vectors.Params(x).cls for x in cases}
  assert unchecked == {schedule.WarmupStableDecaySchedule}  # Lingvo has none.


@pytest.mark.parametrize(
  'shape, quarter_way', [('linear', 0.75), ('cosine', (2 + 2**0.5) / 4), ('1-sqrt', 0.5)]
)
def test_warm_up_steady_decay_has_its_three_parts(shape, quarter_way):
  p = schedule.WarmupStableDecaySchedule.Params()
  layer = p.Set(warmup_steps=10, total_steps=100, decay_shape=shape, final_value=0.1).Instantiate()
  wanted = {0: 0, 5: 0.5, 10: 1, 50: 1, 80: 1, 85: 0.1 + 0.9 * quarter_way, 100: 0.1, 200: 0.1}
  assert {step: float(layer.Value(step)) for step in wanted} == pytest.approx(wanted)


def test_a_decay_may_not_start_within_the_warm_up():
  p = schedule.WarmupStableDecaySchedule.Params().Set(warmup_steps=6, decay_steps=5, total_steps=10)
  with pytest.raises(errors.UserError, match=r'total_steps is 10.* 6 of warm-up plus 5 of decay'):
    p.Instantiate().Value(0)


@vectors.Cases('schedules')
def test_values_are_lingvos_but_for_its_two_faults(case):
  layer, steps = vectors.Params(case).Instantiate(), np.array(case['inputs']['steps'])
  expected, p = np.array(case['outputs']['values']), layer.params
  if isinstance(layer, schedule.AnnealingSchedule):
    expected = np.maximum(p.init * p.factor**steps, p.lower_bound)
  if isinstance(layer, schedule.SqrtDecayToZero):
    expected = np.maximum(expected, 0)
  found = []
  for step in steps:
    with py_utils.GlobalStepContext(tf.constant(step)):
      found.append(layer.Value())
  np.testing.assert_allclose(found, expected, rtol=2e-5, atol=1e-7)


@vectors.Cases('dev_based_schedule')
def test_plateau_decay_is_lingvos(case):
  layer, history = (
    vectors.Params(case).Set(name='schedule').Instantiate(),
    case['inputs']['history'],
  )
  assert vectors.ByName(layer).keys() == case['weights'].keys()
  state = 1.0, 0
  for i, expected in enumerate(
    zip(case['outputs']['values'], case['outputs']['ref_step'], strict=True)
  ):
    state = layer.Advance(history[: i + 1], *state)
    assert state == pytest.approx(expected)
    assert layer.Advance(history[: i + 1], *state) == state


def test_uneven_pieces_are_refused():
  p = schedule.PiecewiseConstantSchedule.Params().Set(boundaries=[1, 2], values=[1.0])
  with pytest.raises(errors.UserError, match=r'values is .* a list of 3'):
    p.Instantiate().Value(0)


def test_early_stop_waits_out_its_window():
  stop = early_stop.EarlyStop.Params().Set(window=20, tolerance=0.1).Instantiate()
  history = [(10, 3.0), (20, 2.0), (30, 1.95), (40, 2.5), (50, 2.0)]
  assert (stop.PlateauSince(history[:4]), stop.PlateauSince(history)) == (None, 20)
