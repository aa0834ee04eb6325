"""Finds translations in Multi30k (Elliott et al., 2016). `--data_dir` holds its raw text files."""

from ciklo import model_registry
from ciklo.params.retrieval import text


@model_registry.RegisterSingleTaskModel
class DualEncoder(text.DualEncoder):
  """A small dual encoder on 29,000 image captions: `src` is English, and `tgt` German."""

  FILES = ('{split}.en', '{split}.de')
  SPLITS = ('train', 'val', 'test_2016_flickr')
  ROW_LENGTH = 64
