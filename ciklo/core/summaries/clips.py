"""Recordings as summaries, which TensorBoard plays."""

from collections.abc import Iterator
import html
import io
import wave

import numpy as np
import tensorflow as tf

from ciklo.core.summaries import summary_utils

_PLUGIN = 'audio'
_WAV_ENCODING = b'\x10\x0b'  # The plugin's `AudioPluginData(encoding=WAV)`.


def ClipSummary(
  name: str, waveform: np.ndarray, rate: int, label: str = '', description: str = ''
) -> summary_utils.Summary:
  """Returns samples [time] from -1 to 1 as a WAV file of 16 bits.

  TensorBoard shows the `description` of the tag's first step, and a report the last `label`.
  """
  pcm = np.clip(np.round(np.nan_to_num(waveform) * 32768), -32768, 32767).astype(np.int16)
  with wave.open(buffer := io.BytesIO(), 'wb') as file:
    file.setparams((1, 2, rate, len(pcm), 'NONE', ''))
    file.writeframes(pcm.tobytes())
  summary = summary_utils.Summary()
  row = [buffer.getvalue(), _Markdown(label).encode(errors='replace')]
  entry = summary.value.add(tag=name, tensor=tf.make_tensor_proto([row], tf.string))
  entry.metadata.summary_description = _Markdown(description)
  entry.metadata.plugin_data.plugin_name = _PLUGIN
  entry.metadata.plugin_data.content = _WAV_ENCODING
  return summary


def Read(summary: summary_utils.Summary) -> Iterator[tuple[str, bytes, str]]:
  """Yields the tag, the WAV file and the label of each `ClipSummary`."""
  for entry in summary.value:
    if entry.metadata.plugin_data.plugin_name == _PLUGIN and len(entry.tensor.string_val) == 2:
      wav, label = entry.tensor.string_val
      text = label.decode(errors='replace').removeprefix('<pre>').removesuffix('</pre>')
      yield entry.tag, wav, html.unescape(text)


def _Markdown(text: str) -> str:
  return text and f'<pre>{html.escape(text)}</pre>'
