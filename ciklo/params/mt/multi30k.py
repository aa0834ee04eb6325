"""English to German on Multi30k (Elliott et al., 2016). `--data_dir` holds its raw text files."""

from ciklo import model_registry
from ciklo.params.mt import text


@model_registry.RegisterSingleTaskModel
class Transformer(text.Transformer):
  """A small Transformer on 29,000 image captions."""

  FILES = ('{split}.en', '{split}.de')
  SPLITS = ('train', 'val', 'test_2016_flickr')
  ROW_LENGTH = 64
