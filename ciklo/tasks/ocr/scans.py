"""Scanned lines: PNG or JPEG files, each with a `.txt` or `.gt.txt` of the same name."""

from collections.abc import Iterable
import functools
import logging
import re
from typing import Any

import numpy as np
from typing_extensions import Self

from ciklo.core import errors
from ciklo.core import files
from ciklo.core import hyperparams
from ciklo.core.data import archives
from ciklo.core.data import pictures
from ciklo.core.state import randomness
from ciklo.core.text import corpus
from ciklo.tasks.ocr import inputs

log = logging.getLogger('ciklo')

# Changes whenever the same files and params would give other pixels.
_VERSION = 1


class ScannedLines(inputs.LineInput):
  """A tenth of the works is for 'test' and a tenth for 'dev'.

  On first use all lines are scaled into the log directory, from where they are read.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('data_dir', '', 'The folder with the files, or with archives of them.')
    p.Define(
      'work_pattern',
      r'([^/]+?)(?:_[^_/]*)?$',
      "Its first group, in a file's path without the suffix, names the work: WORK_LINE.png.",
    )
    return p

  def NumExamples(self) -> int:
    return len(self._own)

  def _Line(self, index: int) -> tuple[str, str, np.ndarray]:
    name, text, start, stop = self._own[index]
    return name, text, self._corpus.Read('ink', start, stop).reshape(-1, self.params.height)

  def _TrainingTexts(self) -> Iterable[str]:
    return [text for _, text, _, _ in self._Split('train')]

  @functools.cached_property
  def _own(self) -> list[Any]:
    p = self.params
    lines = self._Split(p.split)
    if long := [name for name, text, _, _ in lines if len(text) >= p.max_length]:
      log.warning(
        f"{len(long):,} of the {len(lines):,} lines of '{p.split}' are too long for "
        'input.max_length, and are %s. The first is %s.',
        'left out of training' if self.training else 'read only in part',
        long[0],
      )
    return [line for line in lines if len(line[1]) < p.max_length or not self.training]

  def _Split(self, split: str) -> list[Any]:
    lines = self._corpus.facts['lines']
    works = [self._Work(name) for name, *_ in lines]
    ranked = sorted(set(works), key=lambda work: (randomness.Hash(work), work))
    if len(ranked) < len(inputs.SPLITS):
      raise errors.UserError(
        f'the lines in {self.params.data_dir} are of the works {ranked}, too few for a training, a '
        "dev and a test set. Name them WORK_LINE.png, or set input.work_pattern to '(.*)'."
      )
    splits = {work: {0: 'test', 1: 'dev'}.get(i % 10, 'train') for i, work in enumerate(ranked)}
    return [line for line, work in zip(lines, works, strict=True) if splits[work] == split]

  def _Work(self, name: str) -> str:
    try:
      return re.search(self.params.work_pattern, name.rpartition('.')[0])[1]  # type: ignore[index]
    except (re.error, TypeError, IndexError):
      self.check.Fail('work_pattern', f'a regular expression with a group, which matches {name}')

  @functools.cached_property
  def _corpus(self) -> corpus.Corpus:
    p = self.params
    tree = archives.Tree(p.data_dir, pictures.SUFFIXES)
    about = ['lines', _VERSION, tree.Stamps([*pictures.SUFFIXES, '.txt']), p.height, p.max_width]
    folder = corpus.FolderFor(self._logdir, repr(about).encode())
    return corpus.Corpus(folder, {'ink': np.uint8}, functools.partial(self._Build, tree))

  def _Build(self, tree: archives.Tree, append: corpus.Append) -> dict[str, Any]:
    p, lines, end = self.params, dict[str, Any](), 0
    texts = {re.sub(r'(?i)(\.gt)?\.txt$', '', x.name): x for x in tree.Read(['.txt'])}
    for image in tree.Read(pictures.SUFFIXES):
      stem = image.name.rpartition('.')[0]
      if stem not in texts:
        raise errors.UserError(f'{image.path} has no {stem.rpartition("/")[2]}.txt beside it.')
      if stem in lines:
        raise errors.UserError(f'{image.path} and {lines[stem][0]} are two images for one text.')
      text = files.DecodeText(texts[stem].data, texts[stem].path).strip()
      if '\n' in text:
        raise errors.UserError(f'{texts[stem].path}:2: an image holds one line, not several.')
      ink = inputs.Ink(pictures.Decode(image.data, image.path), p.height, p.max_width)
      append('ink', ink)
      lines[stem], end = [image.name, text, end, end + ink.size], end + ink.size
    if not lines:
      raise errors.UserError(f'{tree.folder} holds no PNG or JPEG images, packed or unpacked.')
    if alone := sorted(texts.keys() - lines.keys()):
      log.warning('%s has no PNG or JPEG beside it (%d in all).', texts[alone[0]].path, len(alone))
    return {'lines': sorted(lines.values())}
