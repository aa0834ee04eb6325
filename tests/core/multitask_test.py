"""What tasks share, and how an experiment of several is named, overridden and refused."""

import pytest
import tensorflow as tf

from ciklo import model_registry
from ciklo.core import base_model
from ciklo.core import errors
from ciklo.core import multitask_model
from ciklo.core import program
from ciklo.core.task import multi_experiment
from tests.support import jobs
from tests.support import several
from tests.support import toys

Each = several.Each


def Model(cls=base_model.MultiTaskModel, **fields):
  p = cls.Params().Set(task_params=Each(a=several.Head.Params(), b=several.Head.Params()))
  p.Set(input=Each(a=toys.Sequences.Params(), b=toys.Sequences.Params()), task_probs=Each(a=1, b=1))
  with tf.Graph().as_default():
    return p.Set(**fields).Instantiate()


def Names(task):
  return sorted(v.name.removesuffix('/var:0') for v in task.trainable_variables)


def test_variables_have_lingvos_names():
  assert Names(Model().b) == ['b/b/encoder/b', 'b/b/encoder/w', 'b/b/out/b', 'b/b/out/w']
  assert Names(Model(task_name_var_scope=False).b)[0] == 'b/encoder/b'
  assert Model(task_global_step=True).b.global_step.name == 'b_global_step/var:0'


def test_renamed_variables_are_one():
  rules = [(r'\w+/\w+/(encoder/.*)', 'shared/%s')]
  model = Model(multitask_model.RegExSharedVariableModel, variable_renaming_rules=rules)
  assert Names(model.b) == ['b/b/out/b', 'b/b/out/w', 'shared/encoder/b', 'shared/encoder/w']
  assert model.a.encoder.vars.w is model.b.encoder.vars.w
  assert len(model.trainable_variables) == 6


@pytest.mark.parametrize(
  ('cls', 'fields', 'message'),
  [
    (base_model.MultiTaskModel, {'task_probs': Each(a=1)}, "no share for 'b'"),
    (base_model.MultiTaskModel, {'task_probs': Each(a=1, b=1, c=1)}, "no task 'c'"),
    (base_model.MultiTaskModel, {'input': Each(a=None)}, 'needs a field for each'),
    (multitask_model.SharedEncoderModel, {'encoder_to_share': 'a'}, 'b has its own encoder'),
    (multitask_model.SharedEncoderModel, {}, 'encoder_to_share: there is no task None'),
    (
      multitask_model.RegExSharedVariableModel,
      {'variable_renaming_rules': [('encoder/(.*)', '%s')]},
      'matches no variable. Their names are like a/a/encoder/',
    ),
    (
      multitask_model.RegExSharedVariableModel,
      {'variable_renaming_rules': [('(a)(.*)', '%s')]},
      'one %s for each',
    ),
  ],
)
def test_a_mistake_in_the_model_is_named(cls, fields, message):
  with pytest.raises(errors.UserError, match=message):
    Model(cls, **fields)


def test_an_override_reaches_all_tasks_unless_it_names_one():
  experiment = several.Experiment(
    "datasets['Dev'].b.shift : 3; input.shift : 1; input.a.batch_size : 2; train.max_steps : 7\n"
    'train.learning_rate : 0.5; task_params.b.keep_prob : 0.5; task_probs.b : 2.0'
  )
  found = {name: (p.shift, p.batch_size) for name, p in experiment.datasets.items()}
  assert found == {
    'Train_a': (1, 2),
    'Train_b': (1, 4),
    'Dev_a': (1, 2),
    'Dev_b': (3, 4),
    'Test_b': (1, 8),
  }
  tasks = [experiment.OfTask(name).task for name in 'ab']
  assert [(p.keep_prob, p.train.learning_rate, p.train.max_steps) for p in tasks] == [
    (1, 0.5, 7),
    (0.5, 0.5, 7),
  ]
  restored = several.Experiment()
  restored.Restore(experiment.params.ToText(), 'params.txt')
  assert restored.params.ToText() == experiment.params.ToText()
  for key in ('input.shiftt', 'train.learning_rat', 'task_params.c.keep_prob'):
    with pytest.raises(errors.UserError, match='unknown param'):
      several.Experiment(f'{key} : 1')


def Scheduled(experiment):
  return [(p.cls.__name__[0], p.dataset_name) for p in experiment.schedule.eval_programs]


def test_each_task_is_scored_on_what_it_has():
  expected = [('E', 'Dev_a'), ('D', 'Dev_a'), ('E', 'Dev_b'), ('E', 'Test_b')]
  assert Scheduled(several.Experiment()) == expected
  with pytest.raises(errors.UserError, match="a 'dev' for each task: Dev_a, Dev_b"):
    several.Experiment().DatasetName('dev')
  p = model_registry.GetParams(f'{several.__name__}.Pair', 'Dev')
  assert (p.cls, p.input.b.size) == (multitask_model.SharedEncoderModel, 6)


def test_lingvos_schedules_are_joined_if_they_train_alike():
  def Experiment(steps):
    class Own(several.Pair):
      def ProgramSchedule(self):
        each = {
          'a': program.SimpleProgramScheduleForTask('Train', 5, ['Dev'], 0, -1),
          'b': program.SimpleProgramScheduleForTask('Train', steps, ['Test'], -1),
        }
        return program.MultiTaskProgramSchedule.Params().Set(program_schedule_dict=each)

    return multi_experiment.MultiTaskExperiment('Own', Own())

  assert Scheduled(Experiment(5)) == [('D', 'Dev_a'), ('E', 'Test_b')]
  assert Experiment(5).task.train.tpu_steps_per_loop == 5
  with pytest.raises(errors.UserError, match=r'(?s)task_probs.*steps_per_loop: 6'):
    Experiment(6)


def test_a_tasks_setting_that_the_run_does_not_follow_is_told(caplog):
  several.Experiment('task_params.b.train.max_steps : 9; train.max_steps : 5').Validate()
  assert not jobs.Warnings(caplog)
  several.Experiment('task_params.b.train.max_steps : 9').Validate()
  [warning] = jobs.Warnings(caplog)
  assert 'train.max_steps' in warning and 'task_params.b' in warning
