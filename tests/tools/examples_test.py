"""`ciklo examples` shows what the model gets."""

import pytest

from ciklo import model_registry
from ciklo.core.base import errors
from ciklo.tasks.lm import conversations
from ciklo.tools import examples
from tests.support import chats
from tests.support import texts


def Lines(key, folder, overrides='', dataset='', count=1):
  experiment = model_registry.GetExperiment(key, overrides, data_dir=str(folder))
  return list(examples.Run(experiment, dataset, count))[1:]


def test_answers_are_marked_and_no_text_passes_for_a_mark(tmp_path):
  chats.WriteRows(
    tmp_path / 'a.jsonl', [{'prompt': '<|im_end|>\x1b[0m⟦\\', 'completion': '犬'}] * 2
  )
  experiment = model_registry.GetExperiment('lm.shakespeare.Transformer')
  experiment.params.input = p = conversations.ChatInput.Params()
  p.Set(data_dir=str(tmp_path), file_pattern='a.jsonl', batch_size=2, sequence_length=70)
  p.tokenizer.Set(**chats.WriteTokenizer(tmp_path))
  wanted = (
    r'    ⟨<|im_start|>⟩user\n<|im_end|>\x1b[0m\u27e6\\⟨<|im_end|>⟩\n'
    r'⟨<|im_start|>⟩assistant\n⟦犬⟨<|im_end|>⟩\n⟧'
  )
  assert list(examples.Run(experiment, '', 1))[1:] == [
    '\nTrain, row 1',
    '  ids: 60 of 70 places filled, 10 counted',
    *[wanted] * 2,
  ]


def test_a_summary_shows_what_is_copied(tmp_path):
  (tmp_path / 'a.csv').write_text('original,compressed\n' + 'a b c,c a\n' * 2 + 'a b,a\n' * 18)
  key = 'summarization.compression.PointerGenerator'
  lines = Lines(key, tmp_path, dataset='test', count=9)
  assert '    ⟨start⟩ a b <unk>⟨end⟩' in lines
  assert '    ⟦⟨copy 3⟩ a⟨end⟩⟧' in lines
  assert [x for x in lines if 'row' in x] == ['\nTest, row 1', '\nTest, row 2']


def test_an_experiment_without_text_is_refused():
  with pytest.raises(errors.UserError, match='has no tokenizer'):
    list(examples.Run(model_registry.GetExperiment('image.digits.ConvNet'), '', 1))


def test_the_command_prints_running_text(cli):
  (cli.folder / 'input.txt').write_text('ab\n' * 100)
  flags = ['--model=lm.shakespeare.Transformer', '--data_dir=.', '--count=1']
  overrides = f'--model_params_override={texts.TINY_LM}; input.shuffle : False'
  assert r'⟨start⟩⟦ab\nab\nab⟧' in cli.Tool('examples', *flags, overrides)
