"""Small texts that the tests make, and a way to run experiments on them."""

import contextlib
import random

from ciklo import model_registry
from ciklo.executors import driver
from ciklo.executors.session import runtime
from ciklo.executors.session.devices import local

WORDS = {'red': 'rot', 'blue': 'blau', 'cat': 'Katze', 'dog': 'Hund', 'big': 'groß', '$\\x$': '犬'}
TINY_LM = (
  'task.body.num_layers : 1; task.body.model_dim : 16; input.sequence_length : 8; '
  'input.batch_size : 4; train.lr_schedule.warmup_steps : 1; train.learning_rate : 0.02'
)
TINY_MT = (
  'task.model.model_dim : 32; task.model.hidden_dim : 32; task.model.num_encoder_layers : 1; '
  'task.model.num_decoder_layers : 1; input.source_max_length : 16; input.target_max_length : 16; '
  'input.tokenizer.vocab_size : 100'
)
TINY_DUAL = (
  'task.encoder.model_dim : 16; task.encoder.hidden_dim : 16; input.source_max_length : 16; '
  'input.target_max_length : 16; input.tokenizer.vocab_size : 100; input.batch_size : 4; '
  'task.encoder.num_layers : 1; train.lr_schedule.warmup_steps : 1'
)


def Pairs(count, seed=0):
  """Returns sentences with their word-by-word translations."""
  rng = random.Random(seed)
  sources = [rng.sample(list(WORDS), rng.randint(2, 5)) for _ in range(count)]
  return [(' '.join(words), ' '.join(map(WORDS.get, words))) for words in sources]


def WriteParallel(folder, split, pairs):
  for side, lines in zip(('src', 'tgt'), zip(*pairs, strict=True), strict=True):
    (folder / f'{split}.{side}').write_text('\n'.join(lines) + '\n')


def Verse(lines=200):
  return ''.join(f'{source}\n' + '\n' * (i % 3 == 2) for i, (source, _) in enumerate(Pairs(lines)))


@contextlib.contextmanager
def Driving(key, overrides, folder, replicas=1, form=None):
  experiment = model_registry.GetExperiment(key, overrides, data_dir=str(folder))
  with driver.Driver(experiment, local.Open('cpu', replicas), runtime.Options(form)) as running:
    yield running
