"""Pretrains XLNet, and compares warm and cold starts on telling a misspelt phrase from a true one.

A phrase is three words of the last tenth of the text, which pretraining does not read. In half of
the phrases, two neighbouring letters of a word are swapped.
"""

import argparse
import csv
import pathlib
import random
import re
import tempfile

from benchmarks import quality
from ciklo.executors import process

_MOST = {'train': 1000, 'dev': 2000}


def _WritePhrases(data_dir: str, folder: pathlib.Path) -> None:
  process.ImportTensorFlow()
  from ciklo.core.text import lines
  from ciklo.core.text import patterns

  text = '\n'.join(lines.Read(patterns.Match('input.txt', data_dir)[1][0]))
  found = re.findall(r'\b[a-z]{2,8} [a-z]{4,9} [a-z]{2,8}\b', text[len(text) * 9 // 10 :])
  phrases, rng = iter(dict.fromkeys(found)), random.Random(0)
  for split, size in _MOST.items():
    rows = [('text', 'label')]
    for i, phrase in zip(range(size), phrases, strict=False):
      at = rng.choice([m.start() for m in re.finditer(r'(\w)(?=\w)(?!\1)', phrase)])
      swapped = phrase[:at] + phrase[at + 1] + phrase[at] + phrase[at + 2 :]
      rows.append((swapped if i % 2 else phrase, str(i % 2)))
    with (folder / f'{split}.csv').open('w', newline='', encoding='utf-8') as file:
      csv.writer(file).writerows(rows)


def Main() -> None:
  parser = argparse.ArgumentParser(description=__doc__)
  parser.add_argument('--data_dir', required=True, help='the folder with input.txt')
  parser.add_argument('--logdir', help='keeps the pretraining there, or continues it')
  args = parser.parse_args()
  with tempfile.TemporaryDirectory() as name:
    folder, model = pathlib.Path(name), '--model=lm.shakespeare.XLNet'
    run = pathlib.Path(args.logdir or folder / 'pretrained')
    quality.Report('XLNet', run, 'evaler_once_dev', model, f'--data_dir={args.data_dir}')
    _WritePhrases(args.data_dir, folder)
    shared = f"input.sequence_length : 28; input.tokenizer.vocab_filepath : '{run}/vocab/vocab.txt'"
    rules = {str(run): ([('(lm/(?:body|softmax)/.*)', '%s')], [])}
    for seed in range(3):
      for start, more in (('cold', ''), ('warm', f'train.init_from_checkpoint_rules : {rules}')):
        overrides = f'--model_params_override={shared}; task.random_seed : {seed}; {more}'
        flags = f'{model}Classifier', f'--data_dir={folder}', overrides
        quality.Report(
          f'{start}, seed {seed}', folder / f'{start}{seed}', 'decoder_once_dev', *flags
        )


if __name__ == '__main__':
  Main()
