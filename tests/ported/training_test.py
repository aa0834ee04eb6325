"""Lingvo's rarer fields and hooks of tasks, learners, schedules and programs."""

import numpy as np
import pytest

import ciklo.compat as tf
from ciklo.core import base_input_generator
from ciklo.core import base_layer
from ciklo.core import base_model
from ciklo.core import base_model_params
from ciklo.core import early_stop
from ciklo.core import errors
from ciklo.core import experiment
from ciklo.core import generic_input
from ciklo.core import gradient_combiner
from ciklo.core import layers
from ciklo.core import learner
from ciklo.core import metrics
from ciklo.core import optimizer
from ciklo.core import program
from ciklo.core import py_utils
from ciklo.core import schedule
from ciklo.core.config import carried
from ciklo.executors import driver
from ciklo.executors.jobs import scheduled

NestedMap = py_utils.NestedMap


class Ones(base_input_generator.ArrayInputGenerator):
  def LoadArrays(self):
    return NestedMap(x=np.ones(4, np.float32))


class Linear(base_model.BaseTask):
  """The gradients of (a, b) are (1, 0) for `loss` and (2, 3) for `other`."""

  def _CreateLayerVariables(self):
    for name in 'ab':
      self.CreateVariable(name, py_utils.WeightParams([], py_utils.WeightInit.Constant(0.0)))

  def FPropTower(self, theta, batch):
    self.AddEvalMetric('added', 7.0, 1.0)
    return {'loss': (theta.a, 1.0), 'other': (2 * theta.a + 3 * theta.b, 1.0)}, {}


class Model(base_model_params.SingleTaskModelParams):
  def Train(self):
    return Ones.Params().Set(batch_size=2)

  def Task(self):
    p = Linear.Params().Set(name='task')
    p.train.Set(optimizer=optimizer.SGD.Params(), learning_rate=1.0)
    return p


def Trained(own, steps=1):
  with driver.Driver(own) as run:
    return run.Train(steps), run.Values()


def Experiment(definition=Model, **train):
  own = experiment.Experiment('model', definition())
  own.task.train.Set(**train)
  return own


class Difference(gradient_combiner.GradientCombiner):
  def Combine(self, vmap, losses_and_gradients):
    first, second = (losses_and_gradients[name].grads for name in ('loss', 'other'))
    assert first.b is None
    return NestedMap(a=first.a - second.a, b=second.b), {'parts': (2.0, 1.0)}


def Combining():
  p = learner.ExtractLearnerFromLegacyParams(Model().Task().train)
  return p.Set(loss_name=['loss', 'other'], gradient_combiner=Difference.Params())


def test_a_combiner_makes_the_gradient_in_a_job():
  scores, values = Trained(Experiment(learner=Combining()))
  assert (values['task/a/var'], values['task/b/var']) == (1, -3)
  assert (scores['parts/loss'], scores['added']) == (2, 7)


def test_a_combiner_makes_the_gradient_by_hand():
  with tf.Graph().as_default(), tf.Session() as session:
    task = Experiment(learner=Combining()).Task('Train').Instantiate()
    assert task.FPropDefaultTheta(NestedMap())[0].keys() >= {'added', 'num_samples_in_batch'}
    task.BProp()
    session.run(tf.global_variables_initializer())
    session.run(task.train_op)
    assert session.run(task.vars) == {'a': 1, 'b': -3}


def test_without_scale_gradients_nothing_is_clipped():
  for scale, wanted in ((True, -0.25), (False, -1)):
    own = Experiment(clip_gradient_norm_to_value=0.25, scale_gradients=scale)
    assert Trained(own)[1]['task/a/var'] == wanted


def test_a_schedule_gives_the_decay_of_the_averages():
  own = Experiment(ema_schedule=schedule.Constant.Params().Set(value=0.75))
  assert Trained(own, 2)[1]['task/a/var/ExponentialMovingAverage'] == 0.75 * -0.25 + 0.25 * -2


def test_a_job_takes_what_model_changes_and_the_tasks_own_entry_point(monkeypatch):
  class Changed(Model):
    def Model(self):
      return super().Model().Set(**{'train.max_steps': 17, 'random_seed': 5})

    def GetDatasetParams(self, dataset):
      return super().GetDatasetParams(dataset).Set(batch_size=4)

  def Doubled(self, batch):
    return {'loss': (2 * self.theta.a, 1.0)}, {}

  monkeypatch.setattr(Linear, 'FPropDefaultTheta', Doubled)
  own = Experiment(Changed)
  assert (own.task.train.max_steps, own.task.random_seed, own.params.input.batch_size) == (17, 5, 4)
  assert Trained(own)[1]['task/a/var'] == -2


def test_an_input_sets_how_much_is_scored_and_what_is_handed_on(monkeypatch):
  class Scored(Model):
    def Dev(self):
      p = self.Train().Set(eval_samples_per_summary=3, decoder_samples_per_summary=1)
      return p.Set(cpu_passthrough_keys=['x'])

  monkeypatch.setattr(Linear, 'Decode', lambda self, batch: {})
  monkeypatch.setattr(Linear, 'PostProcessDecodeOut', lambda self, out, _: [out])
  with driver.Driver(Experiment(Scored)) as run:
    assert run.Evaluate('Dev')['total_samples'] == 3
    run.Decode('Dev', (records := []).append)
  assert [dict(x) for x in records] == [{'x': 1}]


def test_only_an_inherited_test_set_may_lack_its_files(caplog):
  class Unread(base_input_generator.BaseSequenceInputGenerator):
    def _DataSourceFromFilePattern(self, file_pattern):
      arguments = {'file_pattern': file_pattern, **self.CommonInputOpArgs()}
      return generic_input.GenericInput(lambda x: (NestedMap(x=x), 1), **arguments)[0]

  class Inherited(Model):
    Dev = Model.Train

    def Test(self):
      return Unread.Params().Set(file_pattern='text:/nowhere/test.txt')

  class Asked(Inherited):
    def ProgramSchedule(self):
      return program.SimpleProgramScheduleForTask('Train', 1, ['Test'], 1)

  with driver.Driver(Experiment(Inherited)) as run:
    assert [scorer.name for scorer in scheduled.Scorers(run)] == ['eval_dev']
  assert "'Test' is not scored" in caplog.text
  with driver.Driver(Experiment(Asked)) as run, pytest.raises(errors.UserError, match='nowhere'):
    scheduled.Scorers(run)


def test_a_program_with_methods_is_refused():
  class Own(program.TrainProgram):
    def Run(self, session):
      pass

  own = Experiment()
  own.schedule.train_program.cls = Own
  with pytest.raises(errors.UserError, match=r'would not call Own\.Run'):
    own.Validate()


def test_a_refused_field_is_named_and_a_hint_is_taken():
  Experiment(start_up_delay_steps=0, gate_gradients=True).Validate()
  with pytest.raises(errors.UserError, match=r'task\.train\.enqueue_max_steps is 5.*`max_steps`'):
    Experiment(enqueue_max_steps=5).Validate()
  with pytest.raises(errors.UserError, match=r'ml_perf\.max_steps_to_train'):
    Experiment().Override('program_schedule.ml_perf.max_steps_to_train : 3').Validate()


def test_a_carried_field_has_a_line_only_when_set_and_is_restored_either_way():
  plain, changed = Experiment(), Experiment(scale_gradients=False)
  texts = [own.params.ToText() for own in (plain, changed)]
  assert ['scale_gradients' in text for text in texts] == [False, True]
  plain.Restore(texts[1], 'params.txt')
  changed.Restore(texts[0], 'params.txt')
  assert [own.params.ToText() for own in (changed, plain)] == texts


def test_a_subclass_may_define_a_carried_field_and_then_answers_for_it():
  p = base_layer.BaseLayer.Params().Set(name='layer')
  carried.Refused(p, 'No.', size=0)
  p.Define('size', 1, 'Its own.')
  assert p.Set(size=2).Instantiate().params.size == 2 and 'size : 2' in p.ToText()


def test_the_override_replaces_the_one_checkpoint():
  rules = [('(.*)', '%s')], []
  own = Experiment(init_from_checkpoint_rules={'a': rules}, init_from_checkpoint_override='b')
  assert own.WarmStartRules() == {'b': rules}
  assert Experiment(init_from_checkpoint_override='b').WarmStartRules() == {'b': rules}
  own.task.train.init_from_checkpoint_rules['c'] = rules
  with pytest.raises(errors.UserError, match='rules of one checkpoint'):
    own.WarmStartRules()


def test_a_schedule_without_warm_up_starts_at_its_peak():
  own = schedule.TransformerSchedule.Params().Set(warmup_steps=0, model_dim=4).Instantiate()
  np.testing.assert_allclose([own.Value(step) for step in (0, 3)], [1 / 2, 1 / 4])


def test_a_dev_based_schedule_follows_a_history_by_hand(tmp_path):
  p = schedule.DevBasedSchedule.Params().Set(window=2)
  early_stop.MetricHistory.SetLogdirInMetricHistories(p, str(tmp_path))
  own, found = p.Instantiate(), []
  for step in range(1, 6):
    early_stop.MetricHistory.ConditionalAppend('eval_dev', 'log_pplx', step, 1.0)
    found.append(float(own.Value()))
  assert found == [1, 1, 0.5, 0.5, 0.25]


def test_a_history_is_read_from_event_files(tmp_path):
  with tf.Graph().as_default(), tf.summary.FileWriter(f'{tmp_path}/eval_dev') as writer:
    for step, name in ((1, 'log_pplx'), (2, 'other'), (3, 'log_pplx')):
      writer.add_summary(metrics.CreateScalarSummary(name, step / 2), step)
  p = early_stop.MetricHistory.Params().Set(logdir=str(tmp_path), tfevent_file=True)
  assert early_stop.MetricHistory(p).Read() == [(1, 0.5), (3, 1.5)]


def test_a_layers_own_global_noise_is_not_added_twice():
  class Noisy(layers.FCLayer):
    def AddGlobalVN(self, theta):
      return NestedMap(super().AddGlobalVN(theta), w=self.AddVN(theta.w), seen=True)

  vn = py_utils.VariationalNoiseParams(0.5, global_vn=True)
  layer = Noisy.Params().Set(name='layer', input_dim=60, output_dim=60, vn=vn).Instantiate()
  assert layer.theta.seen and np.std(layer.theta.w - layer.vars.w) == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize(
  'fields, spread', [({'use_uniform_noise': True}, 12**-0.5), ({'weight_norm_type': 'Linf'}, 3)]
)
def test_noise_for_each_step_has_its_size(fields, spread):
  vn = py_utils.VariationalNoiseParams(1.0, per_step_vn=True, **fields)
  layer = base_layer.BaseLayer.Params().Set(name='layer', vn=vn, random_seed=1).Instantiate()
  x = tf.fill([4000], 3.0)
  assert layer.AddVN(x) is x and np.std(layer.AddVN(x, True)) == pytest.approx(spread, 0.05)
