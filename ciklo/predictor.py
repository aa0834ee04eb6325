"""Exports a run, and answers from an export or a run."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
import copy
import itertools
import json
import logging
import os
import re
import tempfile
from typing import Any

import numpy as np
import tensorflow as tf

from ciklo import model_registry
from ciklo.core.audio import sound
from ciklo.core.base import errors
from ciklo.core.base import files
from ciklo.core.text import notices
from ciklo.executors.export import hub_writer
from ciklo.executors.export import subgraphs
from ciklo.executors.export import transcripts
from ciklo.executors.export import writer
from ciklo.executors.storage import checkpoints

log = logging.getLogger('ciklo')

ExportOptions = writer.Options
SafetensorsOptions = hub_writer.Options
Transcript = transcripts.Transcript
RECORDINGS_AT_ONCE = 8


def Export(
  logdir: str,
  out: str,
  step: int | str | None = None,
  options: ExportOptions | SafetensorsOptions | None = None,
  model: str = '',
  overrides: str = '',
) -> dict[str, Any]:
  """Writes a SavedModel of a run's newest checkpoint, of a `step`, or of 'best'.

  `model` and `overrides` are as for `model_registry.GetExperimentOfRun`. Returns the manifest.
  With `SafetensorsOptions` it writes a folder for `transformers`, and returns what that holds.
  """
  logdir, out = (os.path.expanduser(path).rstrip('/') for path in (logdir, out))
  prefix = checkpoints.OfRun(logdir, step)
  experiment = model_registry.GetExperimentOfRun(logdir, model, overrides)
  if isinstance(options, SafetensorsOptions):
    return hub_writer.Export(experiment, logdir, prefix, out, options)
  return writer.Export(experiment, logdir, prefix, out, options or ExportOptions())


class Predictor:
  """Runs one subgraph of an export, or of a log directory, which it exports first.

    Predictor('runs/mt').Predict({'text': ['A dog runs.']})['hypothesis']
    Predictor('runs/asr').Transcribe('talk.mp3')

  Attributes:
    inputs: a `tf.TensorSpec` for each input, by name.
    outputs: the same for the outputs.
    transcribes: whether this is the default subgraph of a speech recogniser.
  """

  def __init__(
    self,
    path: str,
    subgraph_name: str = 'default',
    step: int | str | None = None,
    model: str = '',
    overrides: str = '',
  ) -> None:
    path = os.path.expanduser(path)
    if not tf.io.gfile.exists(f'{path}/saved_model.pb'):
      if any(name.endswith('.safetensors') for name in files.List(path)):
        raise errors.UserError(f'{path} holds safetensors; a SavedModel or a run is needed.')
      with tempfile.TemporaryDirectory() as folder:
        Export(path, folder, step, None, model, overrides)
        self._loaded = _Load(folder)
    elif step is not None or model or overrides:
      raise errors.UserError(
        f'{path} is an export; a step, model or override is for a log directory.'
      )
    else:
      self._loaded = _Load(path)
    self._path = path
    self._Select(subgraph_name)

  def _Select(self, subgraph_name: str) -> None:
    path = self._path
    known = {'default' if k == writer.DEFAULT else k: x for k, x in self._loaded.signatures.items()}
    name = 'default' if subgraph_name == writer.DEFAULT else subgraph_name
    if name not in known:
      raise errors.UserError(f"{path} has no subgraph '{name}'; it has {', '.join(sorted(known))}.")
    self._function = known.get(name + subgraphs.WITH_NOTICES, known[name])
    self.inputs: dict[str, tf.TensorSpec] = dict(
      sorted(self._function.structured_input_signature[1].items())
    )
    self.outputs = {
      k: tf.TensorSpec(x.shape, x.dtype) for k, x in sorted(known[name].structured_outputs.items())
    }
    needed = {transcripts.PIECES, transcripts.LIMITS}
    self.transcribes: bool = name == 'default' and known.keys() >= needed

  def Predict(self, inputs: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """Maps a batch of each input to all outputs. Strings come back as bytes.

    Texts that were cut, and other `notices`, are logged with their rows, which count from 0.
    """
    outputs, rows = self.PredictWithNotices(inputs)
    tally = notices.Tally()
    for i, found in enumerate(rows):
      tally.Add(f'row {i}', found)
    tally.Report()
    return outputs

  def PredictWithNotices(
    self, inputs: Mapping[str, Any]
  ) -> tuple[dict[str, np.ndarray], list[dict[str, Any]]]:
    """Is `Predict`, but returns each row's `notices`, if the model gives any, and logs none."""
    if inputs.keys() != self.inputs.keys():
      raise errors.UserError(f'the model takes {list(self.inputs)}, not {sorted(inputs)}.')
    tensors = {name: tf.constant(self.Checked(name, x)) for name, x in inputs.items()}
    try:
      found = {name: np.asarray(x.numpy()) for name, x in self._function(**tensors).items()}
    except tf.errors.InvalidArgumentError as error:
      raise errors.UserError(f'the model refuses this input: {_Cause(error)}') from None
    noticed = {name: found[key].tolist() for key, name in subgraphs.NOTICES.items() if key in found}
    rows = [dict(zip(noticed, x, strict=True)) for x in zip(*noticed.values(), strict=True)]
    return {name: found[name] for name in self.outputs}, rows

  def Run(self, fetch_keys: str | Sequence[str], **feeds: Any) -> Any:
    """Is `Predict` as Lingvo spells it: returns one output, or a list of them."""
    found = self.Predict(feeds)
    return tf.nest.map_structure(found.__getitem__, fetch_keys)

  def Transcribe(self, recording: Any, rate: int | None = None) -> str:
    """Returns the text of an audio file, or of samples [time] from -1 to 1 with their `rate`."""
    self._CheckTranscribes()
    if isinstance(recording, str | os.PathLike) != (rate is None):
      raise errors.UserError('Transcribe takes a path without a rate, or samples with their rate.')
    if rate is not None:
      found = self.Predict({'waveform': [recording], 'rate': rate})
      return found['hypothesis'][0].decode(errors='replace')
    [transcript], tally = self.TranscribeFiles([recording]), notices.Tally()
    if transcript.error:
      raise transcript.error
    tally.Add(os.fspath(recording), {'unfinished': transcript.unfinished})
    tally.Report()
    return transcript.hypothesis

  def TranscribeFiles(
    self, paths: Iterable[str | os.PathLike[str]], batch_size: int = RECORDINGS_AT_ONCE
  ) -> Iterator[Transcript]:
    """Yields a transcript for each audio file, in order. That of a bad file has an `error`.

    Up to `batch_size` files are open at once, and of each only the next piece is in memory.
    """
    self._CheckTranscribes()
    if isinstance(paths, str) or batch_size < 1:
      raise errors.UserError('TranscribeFiles takes a list of paths, and a batch_size above 0.')
    limits, run = self._Other(transcripts.LIMITS).Predict({}), self._Other(transcripts.PIECES)

    def Blocks(path: str | os.PathLike[str]) -> Iterator[np.ndarray]:
      yield from sound.Blocks(os.path.expanduser(path), int(limits['rate']))

    recordings = map(Blocks, paths)
    while group := list(itertools.islice(recordings, batch_size)):
      yield from transcripts.Transcribe(run.PredictWithNotices, int(limits['samples']), group)

  def _CheckTranscribes(self) -> None:
    if not self.transcribes:
      raise errors.UserError('only the default subgraph of a speech recogniser transcribes.')

  def _Other(self, subgraph_name: str) -> 'Predictor':
    other = copy.copy(self)
    other._Select(subgraph_name)
    return other

  def Checked(self, name: str, value: Any) -> np.ndarray:
    """Returns a value as an array for an input, or raises UserError if that would change it."""
    spec = self.inputs[name]
    wanted = f"'{name}' takes {spec.dtype.name} values in the shape {spec.shape}"
    try:
      array = np.asarray(value, object if spec.dtype == tf.string else None)
      if spec.dtype == tf.string:
        texts = [x if isinstance(x, bytes) else str.encode(x) for x in array.flat]
        result = np.array(texts, object).reshape(array.shape)
      else:
        with np.errstate(all='ignore'):
          result = array.astype(spec.dtype.as_numpy_dtype)
        same = np.isfinite(result) if spec.dtype.is_floating else result == array
        if array.dtype.kind not in 'biuf' or not same.all():
          raise ValueError
    except (TypeError, ValueError, OverflowError):
      raise errors.UserError(f'{wanted}, not {errors.Excerpt(repr(value))}.') from None
    if not spec.shape.is_compatible_with(result.shape):
      raise errors.UserError(f'{wanted}, not {result.shape}.')
    return result


def _Cause(error: tf.errors.OpError) -> str:
  """The cause comes after the stack of the op, and ahead of its name."""
  return re.sub(r'(?s)\s*\[\[.*', '', error.message).strip().rpartition('\n')[2]


def _Load(path: str) -> Any:
  try:
    about = json.loads(files.ReadIfPresent(f'{path}/{writer.MANIFEST}') or '{}')
    if (version := about.get('format_version', 1)) == writer.FORMAT_VERSION:
      if 'notices' not in about and re.match(r'(mt|lm|summarization)\.', about.get('model', '')):
        log.info('%s is too old to tell when it cuts a text. A new export of its run does.', path)
      return tf.saved_model.load(path)
  except Exception as error:  # A damaged file raises one of many kinds.
    raise errors.UserError(f'the export {path} cannot be loaded: {str(error)[:200]}') from None
  raise errors.UserError(f'{path} has format version {version}; upgrade Ciklo to use it.')
