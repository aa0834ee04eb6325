"""Exports a run, and answers from an export or a run."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
import copy
import itertools
import os
import tempfile
from typing import Any

import numpy as np
import tensorflow as tf

from ciklo import model_registry
from ciklo.core.audio import sound
from ciklo.core.base import errors
from ciklo.core.base import files
from ciklo.core.text import notices
from ciklo.executors.export import examples as examples_lib
from ciklo.executors.export import hub_writer
from ciklo.executors.export import litert_file
from ciklo.executors.export import loading
from ciklo.executors.export import subgraphs
from ciklo.executors.export import transcripts
from ciklo.executors.export import writer
from ciklo.executors.storage import checkpoints

ExportOptions = writer.Options
LiteRtOptions = writer.LiteRtOptions
SafetensorsOptions = hub_writer.Options
Transcript = transcripts.Transcript
RECORDINGS_AT_ONCE = 8


def Export(
  logdir: str,
  out: str,
  step: int | str | None = None,
  options: ExportOptions | LiteRtOptions | SafetensorsOptions | None = None,
  model: str = '',
  overrides: str = '',
  *,
  examples: Mapping[str, Any] | examples_lib.Reader | None = None,
  task_name: str = '',
) -> dict[str, Any]:
  """Writes a SavedModel of a run's newest checkpoint, of a `step`, or of 'best'.

  `model` and `overrides` are as for `model_registry.GetExperimentOfRun`. Returns the manifest.
  With `SafetensorsOptions` it writes a folder for `transformers`, and returns what that holds.
  An export in int8, or with `LiteRtOptions`, is calibrated and tried on `examples`: an array
  [examples, ...] for each input, by default from the training data. Of a run of several tasks,
  `task_name` is the one to take.
  """
  logdir, out = (os.path.expanduser(path).rstrip('/') for path in (logdir, out))
  prefix = checkpoints.OfRun(logdir, step)
  experiment = model_registry.GetExperimentOfRun(logdir, model, overrides).OfTask(task_name)
  if isinstance(options, SafetensorsOptions):
    if examples is not None:
      raise errors.UserError('examples are for an export in int8 or to LiteRT.')
    return hub_writer.Export(experiment, logdir, prefix, out, options)
  read = examples_lib.Given(examples) if isinstance(examples, Mapping) else examples
  return writer.Export(experiment, logdir, prefix, out, options or ExportOptions(), read)


class Predictor:
  """Runs one subgraph of an export, or of a log directory, which it exports first.

  A LiteRT export runs in LiteRT's interpreter, with its strings handled by TensorFlow.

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
    task_name: str = '',
  ) -> None:
    path = os.path.expanduser(path)
    if os.path.basename(path) == litert_file.NAME and tf.io.gfile.exists(path):
      path = os.path.dirname(path) or '.'
    if not loading.IsExport(path):
      if any(name.endswith('.safetensors') for name in files.List(path)):
        raise errors.UserError(f'{path} holds safetensors; a SavedModel or a run is needed.')
      with tempfile.TemporaryDirectory() as folder:
        Export(path, folder, step, None, model, overrides, task_name=task_name)
        self._known = loading.Open(folder)
    elif step is not None or model or overrides or task_name:
      raise errors.UserError(
        f'{path} is an export; a step, model, task or override is for a log directory.'
      )
    else:
      self._known = loading.Open(path)
    self._path = path
    self._Select(subgraph_name)

  def _Select(self, subgraph_name: str) -> None:
    path, known = self._path, self._known
    name = 'default' if subgraph_name == writer.DEFAULT else subgraph_name
    if name not in known:
      raise errors.UserError(f"{path} has no subgraph '{name}'; it has {', '.join(sorted(known))}.")
    self._run = known.get(name + subgraphs.WITH_NOTICES, known[name]).run
    self.inputs, self.outputs = dict(known[name].inputs), dict(known[name].outputs)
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
    found = self._run({name: self.Checked(name, x) for name, x in inputs.items()})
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
    return examples_lib.Checked(name, value, self.inputs[name])
