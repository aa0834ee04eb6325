"""What a release has stored still opens, and no default changes unseen."""

import pathlib
import shutil

import pytest

from ciklo import model_registry
from ciklo import predictor
from tests.support import runs
from tests.support import texts

STORED = pathlib.Path(__file__).parent / 'stored'
BUILT_IN = [
  key
  for key, cls in model_registry.GetAllRegisteredClasses().items()
  if cls.__module__.startswith('ciklo.')
]


@pytest.mark.parametrize('key', BUILT_IN)
def test_an_experiment_has_its_stored_params(key):
  stored = (STORED / f'params/{key}.txt').read_text()
  assert model_registry.GetExperiment(key).params.ToText() == stored


@pytest.mark.parametrize('version', [1, 2])
def test_a_log_directory_of_each_format_is_scored_as_it_was_and_resumes(cli, version):
  shutil.copytree(STORED / f'format_{version}', cli.logdir, copy_function=shutil.copyfile)
  scores = runs.Scores(cli.logdir / 'eval_test')[200]
  shutil.rmtree(cli.logdir / 'eval_test')
  flag, options = (
    '--model_params_file_override=run/control/params.txt',
    {'model': 'image.digits.Mlp'},
  )
  cli.Train('', flag, '--job=evaler_once_test', **options)
  assert runs.Scores(cli.logdir / 'eval_test')[200] == pytest.approx(scores, 1e-5)
  assert 'at step 200' in cli.Train('train.max_steps : 400', flag, **options)
  assert runs.Scores(cli.logdir / 'eval_test')[400]['loss'] < scores['loss']


def test_a_text_model_of_format_1_keeps_its_vocabulary_and_memory(cli):
  shutil.copytree(STORED / 'format_1_text', cli.logdir, copy_function=shutil.copyfile)
  (cli.folder / 'input.txt').write_text(texts.Verse())
  scores = runs.Scores(cli.logdir / 'eval_dev')[50]
  shutil.rmtree(cli.logdir / 'eval_dev')
  flag, model = (
    '--model_params_file_override=run/control/params.txt',
    'lm.shakespeare.TransformerXL',
  )
  cli.Train('', flag, '--job=evaler_once_dev', model=model)
  assert runs.Scores(cli.logdir / 'eval_dev')[50] == pytest.approx(scores, 1e-5)
  assert 'starts empty' not in cli.Train('train.max_steps : 51', flag, '--job=trainer', model=model)


@pytest.mark.parametrize('stacked', [True, False])
def test_a_stacked_model_in_slices_is_scored_as_it_was_in_either_form(cli, stacked):
  shutil.copytree(STORED / 'format_1_sliced', cli.logdir, copy_function=shutil.copyfile)
  scores = runs.Scores(cli.logdir / 'eval_dev')[20]
  shutil.rmtree(cli.logdir / 'eval_dev')
  flags = '--model_params_file_override=run/control/params.txt', '--job=evaler_once_dev'
  cli.Train(f'task.body.stacked : {stacked}', *flags, model='lm.synthetic.Dense500M')
  assert runs.Scores(cli.logdir / 'eval_dev')[20] == pytest.approx(scores, 1e-5)


def test_an_export_of_format_1_answers_as_it_did():
  rows = model_registry.GetExperiment('image.digits.Mlp').Input('Test').Instantiate().LoadArrays()
  guesses = predictor.Predictor(str(STORED / 'export_1')).Run('guess', image=rows.image)
  assert (guesses == rows.label).sum() == 330


def test_a_log_directory_that_names_no_experiment_exports_with_its_key():
  served = predictor.Predictor(str(STORED / 'format_1_text'), model='lm.shakespeare.TransformerXL')
  assert served.Run('text', prompt=['red'])[0].startswith(b'red')
