"""A student learns from a frozen teacher, of which a run keeps one copy."""

import shutil

import numpy as np
import pytest
from scipy import special
import tensorflow as tf

from ciklo import model_registry
from ciklo import predictor
from ciklo.core import cluster_factory
from ciklo.core import errors
from ciklo.core import program
from ciklo.core import py_utils
from ciklo.executors import driver
from ciklo.executors.session import loop_form
from ciklo.executors.session import runtime
from ciklo.executors.storage import checkpoints
from ciklo.executors.storage import logdir
from ciklo.tools import checkpoint
from tests.support import jobs
from tests.support import llamas
from tests.support import runs
from tests.support import several
from tests.support import small
from tests.support import students
from tests.support import texts
from tests.support import toys

UNCOMPILED = runtime.Options(loop_form.LoopForm.GRAPH)
AVERAGE = '/ExponentialMovingAverage'
# All that makes a model act otherwise in training, or report something.
NOISY = (
  'task.width : 16; task.keep_prob : 0.5; task.aux_weight : 0.01; train.vn_std : 0.01; '
  'train.vn_start_step : 0; train.ema_decay : 0.9; train.save_interval_steps : 20'
)
SAVING = 'train.save_interval_steps : 20; train.ema_decay : 0.9; train.ema_decay_moving_vars : True'
TINY_LM = f'{texts.TINY_LM}; input.tokenizer.vocab_size : 24; input.prompt_length : 3'


def Pupil(teacher, overrides=''):
  return students.Experiment('Toy', f"task.teacher_run : '{teacher}'; {SAVING}; {overrides}")


def Run(folder, experiment, role='trainer'):
  logdir.LogDir(str(folder)).FollowPretrained(experiment)
  jobs.Run(folder, experiment, role)
  return folder


def Newest(folder):
  return checkpoints.Read(checkpoints.Locate(str(folder)))


def Below(scope, values):
  """Returns the layers' own variables under a scope, by the rest of their names."""
  own = {k: x for k, x in values.items() if k.endswith('/var') and k.startswith(scope)}
  assert own
  return {k.removeprefix(scope): x for k, x in own.items()}


def Divergence(teacher, student, weights, temperature):
  p, q = (special.softmax(np.float64(x) / temperature, -1) for x in (teacher, student))
  return temperature**2 * np.average(special.rel_entr(p, q).sum(-1), weights=weights)


def ToyBatch():
  arrays = toys.Sequences.Params().Set(name='input', size=8).Instantiate().LoadArrays()
  arrays.weight = np.float32([1] * 7 + [0])
  return arrays.Transform(tf.constant)


@pytest.fixture(scope='module')
def teacher(tmp_path_factory):
  return Run(tmp_path_factory.mktemp('teacher'), toys.Experiment(NOISY))


@pytest.fixture(scope='module')
def taught(tmp_path_factory, teacher):
  """A finished run, whose teacher's directory is gone."""
  folder = tmp_path_factory.mktemp('taught')
  shutil.copytree(teacher, folder / 'teacher')
  Run(folder / 'run', Pupil(folder / 'teacher'), 'executor')
  shutil.rmtree(folder / 'teacher')
  return folder


def test_the_loss_is_the_scheduled_mix_of_the_softened_divergence_and_the_labels(teacher):
  experiment = Pupil(teacher, 'task.student.keep_prob : 1.0').FollowPretrained()
  task, batch = experiment.Task('Train').Instantiate(), ToyBatch()
  predictions = task.ComputePredictions(task.theta, batch)
  predictions.teacher.logits += [0, 0, -np.inf]
  with py_utils.GlobalStepContext(10):
    found = {
      k: float(x) for k, (x, _) in task.ComputeLoss(task.theta, predictions, batch)[0].items()
    }
  ours, theirs = predictions.student.logits.numpy(), predictions.teacher.logits.numpy()
  weights = (1 - batch.padding.numpy()) * batch.weight.numpy()[:, None]
  chosen = np.take_along_axis(special.log_softmax(ours, -1), batch.label.numpy()[..., None], -1)
  soft, hard = Divergence(theirs, ours, weights, 2), -np.average(chosen[..., 0], weights=weights)
  wanted = {'distillation_loss': soft, 'student_groundtruth_loss': hard}
  wanted['teacher_agreement'] = np.average(ours.argmax(-1) == theirs.argmax(-1), weights=weights)
  runs.AssertClose(wanted | {'loss': 0.8 * soft + 0.2 * hard}, found, 1e-5)


def test_whoever_calls_the_teacher_gets_its_evaluation(teacher):
  task, batch = Pupil(teacher).FollowPretrained().Task('Train').Instantiate(), ToyBatch()
  before = [v.numpy() for v in task.teacher.variables]
  found = task.teacher.ComputePredictions(task.theta.teacher, batch)
  with cluster_factory.SetEval(True):
    wanted = task.teacher.ComputePredictions(task.teacher.theta, batch)
  runs.AssertIdentical(found, wanted)
  np.testing.assert_equal([v.numpy() for v in task.teacher.variables], before)
  assert not np.all(task.student.ComputePredictions(task.theta.student, batch).mask)


@pytest.mark.parametrize('train_teacher', [False, True])
def test_both_models_see_the_same_mixed_images(train_teacher):
  experiment = students.Experiment('Digits', f'task.train_teacher : {train_teacher}')
  task = experiment.Task('Train').Instantiate()
  for ours, theirs in zip(task.student.variables, task.teacher.variables, strict=True):
    theirs.assign(ours)
  images = tf.constant(np.random.RandomState(0).rand(8, 8, 8, 1), tf.float32)
  batch = py_utils.NestedMap(image=images, label=tf.range(8), weight=tf.ones([8]))
  found = task.ComputePredictions(task.theta, batch)
  np.testing.assert_allclose(found.teacher.logits, found.student.logits, atol=1e-6)
  with cluster_factory.SetEval(True):
    unmixed = task.teacher.ComputePredictions(task.theta.teacher, batch).logits
  assert not np.allclose(found.teacher.logits, unmixed, atol=1e-4)


def test_the_teacher_is_its_runs_averages_and_is_stored_once_without_slots(teacher, taught):
  theirs, ours = Newest(teacher), Newest(taught / 'run')
  wanted = {k: theirs.get(f'toy/{k}{AVERAGE}', x) for k, x in Below('toy/', theirs).items()}
  assert not np.array_equal(wanted['proj/w/var'], theirs['toy/proj/w/var'])
  runs.AssertIdentical(Below('pupil/teacher/', ours), wanted)
  assert {k for k in ours if '/teacher/' in k} == {f'pupil/teacher/{k}' for k in wanted}
  assert len(runs.Steps(taught / 'run/train')) > 1 == len(list(taught.rglob('frozen-*.index')))
  assert not any('/teacher/' in name for name in runs.Checkpoint(taught / 'run'))
  curves = runs.Events(taught / 'run/train')
  agreement = [x.value for x in curves.Scalars('teacher_agreement')]
  assert agreement[-1] > max(agreement[0], 0.7)
  assert not any('aux_loss' in tag for tag in curves.Tags()['scalars'])


def test_a_run_resumes_bit_for_bit_without_the_teachers_directory(taught, tmp_path, caplog):
  run = shutil.copytree(taught / 'run', tmp_path / 'run')
  for path in run.glob('train/ckpt-00000040*'):
    path.unlink()
  Run(run, Pupil(taught / 'teacher'))
  assert not jobs.Warnings(caplog)
  runs.AssertIdentical(Newest(run), Newest(taught / 'run'))


def test_scores_are_those_of_the_plain_model_that_the_student_warm_starts(taught, tmp_path):
  rules = {str(taught / 'run'): ([('toy/(.*)', 'pupil/student/%s')], [])}
  plain = toys.Experiment(f'task.width : 4; {SAVING}', init_from_checkpoint_rules=rules)
  Run(tmp_path, plain.Override('train.max_steps : 0'), 'executor')
  for job in ('eval_dev', 'decoder_dev'):
    assert runs.Scores(tmp_path / job)[0] == runs.Scores(taught / 'run' / job)[40]
  with driver.Driver(model_registry.GetExperimentOfRun(f'{taught}/run')) as side:
    side.Scorer(program.EvalProgram, 'Dev')
    assert not any('/teacher/' in name for name in side.engine.store.by_name)


def test_a_moved_teacher_is_taken_and_another_is_refused(teacher, taught, tmp_path, caplog):
  run = shutil.copytree(taught / 'run', tmp_path / 'run')
  with pytest.raises(errors.UserError, match=f'from {taught}/teacher, .*@20, which has other w'):
    Run(run, Pupil(f'{teacher}@20'))
  moved = shutil.copytree(teacher, tmp_path / 'moved')
  Run(run, Pupil(moved))
  assert not jobs.Warnings(caplog)
  for path in moved.glob('train/ckpt-00000040*'):
    path.unlink()
  Run(run, Pupil(moved))
  [warning] = jobs.Warnings(caplog)
  assert f'the teacher {moved} has changed' in warning and 'ckpt-00000020' in warning


def test_overrides_reach_a_runs_teacher_and_stored_params_apply_again(teacher, taught):
  experiment = Pupil(f'{teacher}@20', 'task.teacher.fprop_dtype : bfloat16').FollowPretrained()
  assert (experiment.task.teacher.width, experiment.task.teacher.fprop_dtype) == (16, tf.bfloat16)
  text = experiment.params.ToText()
  assert students.Experiment('Toy', text).FollowPretrained().params.ToText() == text
  restored = model_registry.GetExperimentOfRun(f'{taught}/run').params.ToText()
  assert restored == (taught / 'run/control/params.txt').read_text()


@pytest.mark.parametrize(
  'overrides, message',
  [
    ("task.teacher_run : 'nowhere'", 'there is no nowhere/control/model.txt'),
    ("task.teacher_run : ''", 'teacher is None; .*unless `teacher_run` names a run'),
    ("task.teacher_target_type : 'beam'", "has to be one of 'truth'"),
    ('task.beam_search_temperature : 2', 'set `temperature`'),
    ('task.temperature : 0', 'temperature is 0.0; it has to be a finite number above 0'),
    ('task.teacher.widt : 3', "Did you mean 'task.teacher.width'"),
  ],
)
def test_wrong_params_are_named(teacher, overrides, message):
  with pytest.raises(errors.UserError, match=message):
    task = Pupil(teacher, overrides).FollowPretrained().Task('Train').Instantiate()
    task.FProp(task.theta, ToyBatch())


@pytest.mark.slow
@pytest.mark.parametrize(
  'name, overrides, message',
  [
    ('Digits', '', 'nothing gives it its weights, such as digits/teacher/conv0/w/var'),
    ('Digits', "task.teacher_run : 'RUN'", 'a Tagger, cannot read the input of this run'),
    ('Toy', "task.teacher_run : 'RUN@7'", 'has no checkpoint of step 7'),
    ('Toy', "task.teacher_run : 'RUN'; task.teacher.width : 5", r'is \[16\], and here'),
    ('Toy', "task.teacher_run : 'RUN'; task.distillation_loss_weight.start : (0, 2)", '0 and 1'),
    (
      'Toy',
      "task.teacher_run : 'RUN'; train.init_from_checkpoint_rules : {'RUN': ([('.*', 'a')], [])}",
      'both task.teacher_run and',
    ),
  ],
)
def test_a_teacher_that_cannot_teach_is_refused(teacher, name, overrides, message):
  experiment = students.Experiment(name, overrides.replace('RUN', str(teacher)))
  with pytest.raises(errors.UserError, match=message):
    with driver.Driver(experiment, options=UNCOMPILED) as running:
      running.Train(1)


@pytest.mark.slow
def test_rules_give_a_teacher_as_in_lingvo_and_it_may_train_on(teacher, tmp_path):
  start = Below('toy/', Newest(teacher))
  for trains in (False, True):
    experiment = students.Experiment('Toy', f'task.train_teacher : {trains}; train.max_steps : 5')
    experiment.task.teacher = toys.Tagger.Params().Set(width=16, train=None, eval=None)
    rules = {str(teacher): ([('pupil/teacher/(.*)', 'toy/%s')], [])}
    experiment.task.train.init_from_checkpoint_rules = rules
    values = Newest(Run(tmp_path / str(trains), experiment))
    found = Below('pupil/teacher/', values)
    assert {np.array_equal(found[k], start[k]) for k in start} == {not trains}
    assert ('pupil/teacher/proj/w/var/Adam' in values) == trains


@pytest.mark.slow
def test_a_student_with_adapters_teaches_in_turn_and_is_averaged(teacher, tmp_path):
  lora = "train.lora.rank : 2; train.lora.pattern : 'proj/w'"
  first = Run(tmp_path / 'first', Pupil(teacher, lora))
  values = Newest(first)
  adapters = {k.split('/')[1] for k in values if '_lora/' in k}
  assert adapters == {'student'}
  with driver.Driver(Pupil(first)) as running:
    own = Below('pupil/student/', values)
    wanted = {k: values.get(f'pupil/student/{k}{AVERAGE}', x) for k, x in own.items()}
    runs.AssertIdentical(Below('pupil/teacher/', running.Values()), wanted)
  checkpoint.Average([str(first)], 2, f'{tmp_path}/mean')
  assert model_registry.GetExperimentOfRun(f'{tmp_path}/mean').task.teacher.width == 16


@pytest.mark.slow
def test_each_model_is_pruned_and_quantised_as_its_own_run_says(tmp_path):
  def Shrunk(share):
    settings = {'target_sparsity': share, 'sparsity_function_end_step': 10, 'pruning_frequency': 5}
    own = "train.max_steps : 20; train.quantize.bits : 8; train.pruned_weights : 'softmax'"
    return f'{own}; task.train.pruning_hparams_dict : {settings}'

  theirs = Below('toy/', Newest(Run(tmp_path / 'teacher', toys.Experiment(Shrunk(0.5)))))
  ours = Newest(Run(tmp_path / 'run', Pupil(tmp_path / 'teacher', Shrunk(0.25))))
  runs.AssertIdentical(Below('pupil/teacher/', ours), theirs)
  assert Below('pupil/student/', ours).keys() == theirs.keys()
  shares = [ours[f'pupil/{x}/softmax/mask_0/var'].mean() for x in ('teacher', 'student')]
  assert shares == [0.5, 0.75]


@pytest.mark.slow
@pytest.mark.parametrize('engine', ['session', 'pjrt'])
def test_two_replicas_equal_one_and_resume_bit_for_bit(teacher, tmp_path, engine):
  def Driver(replicas, options=None, **where):
    own = 'task.student.keep_prob : 1.0; task.student.batch_norm : False; input.batch_size : '
    experiment = Pupil(teacher, own + str(8 // replicas))
    return driver.Driver(experiment, options=options, num_replicas=replicas, **where)

  where = {'engine': engine} if engine == 'pjrt' else {'options': UNCOMPILED}
  with Driver(1, UNCOMPILED) as one, Driver(2, **where) as two, Driver(2, **where) as resumed:
    one.Train(10), two.Train(5)
    resumed.Restore(two.Save(str(tmp_path)))
    two.Train(5), resumed.Train(5)
    runs.AssertClose(two.Values(), one.Values())
    runs.AssertIdentical(resumed.Values(), two.Values())


def test_a_run_of_several_tasks_neither_teaches_nor_is_taught(tmp_path):
  jobs.Run(tmp_path, several.Experiment('train.max_steps : 0; program_schedule.eval_programs : []'))
  with pytest.raises(errors.UserError, match='has to be a run of one task'):
    Pupil(tmp_path).FollowPretrained()
  experiment = several.Experiment()
  experiment.task.task_params.b = Pupil(tmp_path).task
  with pytest.raises(errors.UserError, match=r'teacher_run .* in one of several tasks'):
    several.Trained(1, experiment)


@pytest.mark.slow
def test_from_the_command_line_to_an_export_without_the_teacher(cli):
  cli.Train('train.max_steps : 500', model='image.digits.Mlp', logdir=cli.folder / 'mlp')
  overrides = "task.teacher_run : 'mlp'; task.student.encoder.channels : [4, 8]; train.max_steps : "
  options = {'model': 'tests.support.students.Digits'}
  assert 'The teacher is mlp/train/ckpt-00000500.' in cli.Train(f'{overrides}500', **options)
  # The labels have no share in the loss.
  assert runs.Scores(cli.logdir / 'decoder_test')[500]['accuracy'] > 0.8
  shutil.rmtree(cli.folder / 'mlp')
  assert 'Resuming from' in cli.Train(f'{overrides}510', **options)
  cli.Tool('export', '--logdir=run', '--out=export')
  names = [name for name, _ in tf.train.list_variables(f'{cli.folder}/export/variables/variables')]
  assert names and all(name.startswith('digits/student/') for name in names)


@pytest.mark.slow
def test_a_translator_that_starts_as_its_teacher_has_nothing_to_learn(tmp_path):
  (data := tmp_path / 'data').mkdir()
  calm = 'task.model.dropout_prob : 0.0; train.max_steps : 0'
  run = Run(tmp_path / 'teacher', small.Maker('mt.text.Transformer', data)(calm))
  overrides = students.OfStudent(f'{texts.TINY_MT}; {calm}') + f"; task.teacher_run : '{run}'"
  experiment = students.Experiment('Translation', overrides, data)
  with driver.Driver(experiment, options=UNCOMPILED) as running:
    running.Load({f'mt/student/{k}': x for k, x in Below('mt/', Newest(run)).items()})
    found = running.Train(1)
    assert found['loss'] == pytest.approx(0, abs=1e-5) and found['teacher_agreement'] == 1
    assert found['log_pplx'] > 1


@pytest.mark.slow
def test_a_teacher_of_another_vocabulary_is_refused_until_the_run_has_that(tmp_path):
  (tmp_path / 'input.txt').write_text(texts.Verse())
  own = f'{TINY_LM}; train.max_steps : 0'
  theirs = model_registry.GetExperiment('lm.shakespeare.Transformer', own, '', str(tmp_path))
  run = Run(tmp_path / 'teacher', theirs)
  (tmp_path / 'input.txt').write_text(texts.Verse().replace('cat', 'act').replace('dog', 'god' * 3))
  overrides = f"{students.OfStudent(own)}; task.teacher_run : '{run}'"
  with pytest.raises(errors.UserError, match=f'another vocabulary.*the file {run}/vocab/vocab.txt'):
    Run(tmp_path / 'run', students.Experiment('Characters', overrides, tmp_path))
  shutil.copytree(run / 'vocab', tmp_path / 'run/vocab')
  Run(tmp_path / 'run', students.Experiment('Characters', overrides, tmp_path))


def test_a_hub_teacher_is_the_pretrained_model_and_only_weighted_tokens_count(tmp_path):
  experiment = small.Maker('lm.distilled.FromSmolLm2', tmp_path)('').FollowPretrained()
  task, plain = llamas.Loaded(experiment), llamas.Loaded(llamas.Experiment('SmolLm2', tmp_path))
  ids = tf.constant([[1, 5, 9, 4, 7]])
  batch = py_utils.NestedMap(ids=ids, labels=ids, starts=tf.one_hot([0], 5))
  batch.weights = tf.constant([[1.0, 0, 1, 1, 0]])
  logits = [x.ComputePredictions(x.theta, batch).logits for x in (plain, task.student)]
  found = task.FProp(task.theta, batch)[0]['distillation_loss']
  np.testing.assert_allclose(found, [Divergence(*logits, batch.weights, 1), 3], 1e-4)


@pytest.mark.slow
def test_a_pretrained_student_keeps_its_ids_and_is_written_for_transformers(tmp_path, caplog):
  (tmp_path / 'input.txt').write_text(texts.Verse())
  own = students.OfStudent(llamas.Write(tmp_path / 'ours', eos_token_id=2))
  llamas.Write(tmp_path / 'theirs', eos_token_id=1)
  own += f"; train.max_steps : 0; task.teacher.pretrained : '{tmp_path}/theirs/model'"
  run = Run(tmp_path / 'run', experiment := students.Experiment('Llamas', own, tmp_path))
  assert experiment.params.input.tokenizer.target_eos_id == 2

  path = tmp_path / 'theirs/model/tokenizer.json'
  path.write_text(path.read_text().replace('"a":', '"aa":'))
  with pytest.raises(errors.UserError, match='theirs/model has another vocabulary than'):
    Run(tmp_path / 'other', students.Experiment('Llamas', own, tmp_path))

  (tmp_path / 'theirs/model').rename(tmp_path / 'moved')
  predictor.Export(str(run), f'{tmp_path}/out', options=predictor.SafetensorsOptions())
  plain = llamas.Experiment('SmolLm2', tmp_path, f"task.pretrained : '{tmp_path}/out'")
  found = {v.name[:-2]: v.numpy() for v in llamas.Loaded(plain).variables}
  runs.AssertIdentical(Below('lm/', found), Below('lm/student/', Newest(run)))
  caplog.clear()
  model_registry.GetExperimentOfRun(str(run), '', f"task.teacher.pretrained : '{tmp_path}/moved'")
  assert 'goes on with its copy of the teacher' in ''.join(jobs.Warnings(caplog))


@pytest.mark.slow
def test_a_hub_teacher_needs_a_hub_tokenizer(tmp_path):
  (tmp_path / 'input.txt').write_text(texts.Verse())
  experiment = students.Experiment('Characters', students.OfStudent(texts.TINY_LM), tmp_path)
  experiment.task.teacher = llamas.Experiment('SmolLm2', tmp_path).task.Set(train=None, eval=None)
  with pytest.raises(errors.UserError, match='has to be a HubTokenizer, not a CharTokenizer'):
    Run(tmp_path / 'run', experiment)
