"""Finds and transcribes the recordings that `ciklo predict` gives to a speech recogniser."""

from collections.abc import Iterator, Sequence
import contextlib
import logging
import mimetypes
import os
import pathlib
import shutil
import sys
import tempfile
from typing import Any

import numpy as np

from ciklo import predictor as predictor_lib
from ciklo.core.audio import sound
from ciklo.core.base import errors
from ciklo.core.base import files
from ciklo.tools import predict_inputs

log = logging.getLogger('ciklo')


def Items(path: str) -> Iterator[predict_inputs.Item]:
  """Yields a file, or the sound files at any depth of a folder. Each reads as its `path`."""
  if path == predict_inputs.STANDARD_INPUT and os.isatty(0):
    raise errors.UserError('the model takes recordings. Name sound files, or folders of them.')
  is_folder = path != predict_inputs.STANDARD_INPUT and files.IsFolder(path)
  for one in _Recordings(path.rstrip('/')) if is_folder else [path]:
    yield predict_inputs.Item({'file': files.Printable(one)}, {'path': one}.copy)


def Answers(predictor: predictor_lib.Predictor, group: Sequence[predict_inputs.Item]) -> list[Any]:
  """Returns each item's outputs and notices, or its error."""
  results: list[Any] = []
  with contextlib.ExitStack() as stack:
    paths = [stack.enter_context(_Seekable(item.read()['path'])) for item in group]
    found = predictor.TranscribeFiles(paths, len(group) or 1)
    for item, path, one in zip(group, paths, found, strict=True):
      if one.error:
        results.append(errors.UserError(str(one.error).replace(path, item.place['file'])))
      else:
        outputs = {'hypothesis': one.hypothesis, 'score': float(str(np.float32(one.score)))}
        results.append((outputs, {'unfinished': one.unfinished}))
  return results


def _Recordings(folder: str) -> list[str]:
  found, others = list[str](), list[str]()
  for path in _Files(folder, []):
    (found if path.lower().endswith(sound.SUFFIXES) else others).append(path)
  if not found:
    raise errors.UserError(f'{files.Printable(folder)} holds no WAV, FLAC, Ogg, Opus or MP3 files.')
  if others:
    media = [x for x in others if (mimetypes.guess_type(x)[0] or '').startswith(('audio', 'video'))]
    log.log(
      logging.WARNING if media else logging.INFO,
      f'{len(others):,} of the {len(found) + len(others):,} files under %s are left out as no WAV, '
      'FLAC, Ogg, Opus or MP3, such as %s.',
      files.Printable(folder),
      files.Printable((media or others)[0]),
    )
  return found


def _Files(folder: str, above: list[str]) -> Iterator[str]:
  """Links are followed, except back to a folder `above`."""
  for path in (f'{folder}/{name}' for name in files.Names(folder) if not files.IsHidden(name)):
    if not files.IsFolder(path):
      yield path
    elif not files.IsAmong(path, [*above, folder]):
      yield from _Files(path, [*above, folder])


@contextlib.contextmanager
def _Seekable(path: str) -> Iterator[str]:
  """Yields the path of a file, or of a copy of a pipe, as decoders go back and forth."""
  is_standard = path == predict_inputs.STANDARD_INPUT
  if not (is_standard or (files.IsLocal(path) and pathlib.Path(path).is_fifo())):
    yield path
    return
  with tempfile.NamedTemporaryFile() as copy:
    with contextlib.nullcontext((b'', sys.stdin.buffer)) if is_standard else files.Open(path) as x:
      shutil.copyfileobj(x[1], copy)
    copy.flush()
    yield copy.name
