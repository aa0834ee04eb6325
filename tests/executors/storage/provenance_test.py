"""Scores, vocabularies and corpora stay with the checkpoints and data that they came from."""

import os
import shutil

import pytest

from ciklo import model_registry
from ciklo import predictor
from ciklo.core import errors
from ciklo.tools import checkpoint
from tests.support import jobs
from tests.support import runs

BEST = 'train.keep_best_checkpoint : True; train.save_interval_steps : 10;'


def Files(folder):
  return {path: path.is_file() and path.read_bytes() for path in folder.rglob('*')}


@pytest.fixture(scope='module')
def finished(tmp_path_factory):
  folder = tmp_path_factory.mktemp('finished')
  jobs.Run(folder, BEST)
  return folder


@pytest.fixture
def run(finished, tmp_path):
  return shutil.copytree(finished, tmp_path / 'run')


def test_a_run_that_starts_afresh_keeps_none_of_the_old_results_and_loses_none(finished, run):
  shutil.rmtree(run / 'train')
  jobs.Run(run, BEST + 'train.max_steps : 10; train.learning_rate : 1e-6')
  assert list(runs.Scores(run / 'eval_dev')) == runs.Steps(run / 'best') == [10]
  assert runs.Scores(run / 'best') == runs.Scores(run / 'eval_dev')
  for name in ('eval_dev', 'decoder_dev', 'best'):
    assert runs.Scores(run / 'outdated/1' / name) == runs.Scores(finished / name)
  runs.AssertIdentical(
    runs.Checkpoint(run, folder='outdated/1/best'), runs.Checkpoint(finished, folder='best')
  )


@pytest.mark.parametrize(
  'change, kept', [('', [10, 20, 30, 40]), ('task.keep_prob : 0.5', [10, 20])]
)
def test_later_scores_stay_only_if_the_run_will_repeat_them(run, change, kept):
  for path in run.glob('train/ckpt-000000[34]0*'):
    path.unlink()
  jobs.Run(run, f'{BEST} train.max_steps : 21; {change}', 'trainer')
  assert list(runs.Scores(run / 'eval_dev')) == kept


def test_other_training_data_are_named_once(run, caplog):
  jobs.Run(run, BEST + 'train.max_steps : 41; input.batch_size : 5')
  assert not jobs.Warnings(caplog)
  for steps, count in ((42, 1), (43, 0)):
    jobs.Run(run, f"{BEST} train.max_steps : {steps}; datasets['Train'].shift : 0.1")
    assert sum("of 'Train' are not those" in text for text in jobs.Warnings(caplog)) == count


def test_scores_of_other_data_are_not_compared_with_the_new(finished, run, caplog):
  other = BEST + "datasets['Dev'].shift : 9;"
  jobs.Run(run, other, 'evaler_once_dev@20')
  assert runs.Scores(run / 'best') == runs.Scores(finished / 'best')
  assert runs.Scores(run / 'outdated/1/eval_dev')[20] == runs.Scores(finished / 'eval_dev')[20]
  assert 'of step 20 was scored on other data' in jobs.Warnings(caplog)[0]
  jobs.Run(run, other + 'train.max_steps : 50')
  new = runs.Scores(run / 'eval_dev')
  assert list(new) == [20, 40, 50] and new[40] != runs.Scores(finished / 'eval_dev')[40]
  [(step, scores)] = runs.Scores(run / 'best').items()
  assert scores == new[step]


def test_a_side_job_scores_again_what_another_run_has_put_in_place(run, tmp_path, caplog):
  jobs.Run(tmp_path / 'other', BEST + 'task.random_seed : 5')
  shutil.copytree(tmp_path / 'other/train', run / 'train', dirs_exist_ok=True)
  jobs.Run(run, BEST, 'evaler_dev')
  for name in ('eval_dev', 'best'):
    assert runs.Scores(run / name) == runs.Scores(tmp_path / 'other' / name)
  assert 'is of other weights' in jobs.Warnings(caplog)[0]


def Text(tmp_path, name, words, overrides='', splits=('train', 'valid', 'test')):
  """Returns a tiny language model of some words."""
  (tmp_path / name).mkdir(exist_ok=True)
  for split in splits:
    (tmp_path / name / f'ptb.{split}.txt').write_text(f'{words}\n' * 40)
  tiny = (
    'task.body.model_dim : 4; input.tokenizer.vocab_size : 12; input.batch_size : 2; '
    'input.sequence_length : 4; task.search.max_length : 4; train.max_steps : 1;'
  )
  return model_registry.GetExperiment('lm.ptb.Lstm', tiny + overrides, '', str(tmp_path / name))


@pytest.fixture(scope='module')
def texts(tmp_path_factory):
  """Two runs of one model, whose ids mean other words."""
  folder = tmp_path_factory.mktemp('texts')
  for name, words in (('cats', 'cat sat mat'), ('dogs', 'dog dug bog')):
    jobs.Run(folder / name, Text(folder, f'{name}_data', words), 'trainer')
  return folder


def test_a_refused_start_leaves_nothing(tmp_path, texts):
  with pytest.raises(errors.UserError, match=r'ptb\.valid'):
    jobs.Run(tmp_path / 'new', Text(tmp_path, 'data', 'a b', splits=['train']))
  assert not (tmp_path / 'new').exists()
  run = shutil.copytree(texts / 'cats', tmp_path / 'run')
  before = Files(run)
  with pytest.raises(errors.UserError, match='does not fit the model'):
    jobs.Run(run, Text(tmp_path, 'more', 'sat cat', 'task.body.model_dim : 6'), 'trainer')
  assert Files(run) == before


def test_a_vocabulary_binds_only_once_a_checkpoint_does(tmp_path, texts):
  run = shutil.copytree(texts / 'cats', tmp_path / 'run', ignore=shutil.ignore_patterns('train'))
  jobs.Run(run, Text(tmp_path, 'data', 'dog dug bog'), 'trainer')
  runs.AssertIdentical(runs.Checkpoint(run), runs.Checkpoint(texts / 'dogs'))
  assert len(list(run.glob('corpus/*'))) == 1


def test_a_changed_file_is_named_and_its_old_corpus_goes(tmp_path, texts, caplog):
  run = shutil.copytree(texts / 'cats', tmp_path / 'run')
  for steps, words, count in ((2, 'cat sat mat', 0), (3, 'mat sat cat', 1)):
    experiment = Text(tmp_path, 'data', words, f'train.max_steps : {steps}')
    for path in (tmp_path / 'data').iterdir():  # The same size, and within the same second.
      os.utime(path, (1e9 + steps / 10,) * 2)
    jobs.Run(run, experiment, 'trainer')
    assert len(jobs.Warnings(caplog)) == count and len(list(run.glob('corpus/*'))) == 1


@pytest.mark.parametrize('replaced', [True, False])
def test_another_vocabulary_is_refused_wherever_it_meets_a_checkpoint(tmp_path, texts, replaced):
  run = shutil.copytree(texts / 'cats', tmp_path / 'run', ignore=shutil.ignore_patterns('vocab'))
  if replaced:
    shutil.copytree(texts / 'dogs/vocab', run / 'vocab')
  dogs = Text(tmp_path, 'data', 'dog dug bog')
  message = 'vocab is not the vocabulary' if replaced else 'vocab is missing'
  for role in ('trainer', 'evaler_once_dev'):
    with pytest.raises(errors.UserError, match=message):
      jobs.Run(run, dogs, role)
  with pytest.raises(errors.UserError, match=message):
    predictor.Export(str(run), f'{tmp_path}/out', overrides=f"input.data_dir : '{tmp_path}/data'")
  assert (run / 'vocab/vocab.txt').exists() == replaced


def test_averaging_and_warm_starts_name_another_vocabulary(tmp_path, texts, caplog):
  with pytest.raises(errors.UserError, match='different vocabularies'):
    checkpoint.Average([f'{texts}/cats', f'{texts}/dogs'], None, f'{tmp_path}/mean')
  bare = shutil.copytree(texts / 'cats/train', tmp_path / 'bare/files')
  rules = f"train.init_from_checkpoint_rules : {{'{bare}': ([('(.*)', '%s')], [])}}"
  jobs.Run(tmp_path / 'warm', Text(tmp_path, 'data', 'dog dug bog', rules), 'trainer')
  assert 'trained with another vocabulary' in jobs.Warnings(caplog)[0]
