"""A recogniser that needs no training: each letter is a tone, which it finds by its frequency."""

import numpy as np
import tensorflow as tf

from ciklo import model_registry
from ciklo.core import base_input_generator
from ciklo.core import base_model_params
from ciklo.core import py_utils
from ciklo.core.text import word_lists
from ciklo.tasks.asr import recognizer

KEY = 'tests.support.tones.Tones'
RATE, LETTERS, LIMIT_SECONDS = 8000, 'abc ', 2.0
_HERTZ, _FRAME = 500, 160
# A letter is 100 ms of its tone and 60 ms of silence, and a '/' is a pause.
LETTER_SECONDS, PAUSE_SECONDS = 0.16, 0.32
# By name: what is played, and the reference.
RECORDINGS = {
  'right': ('ab c', 'Ab, c!'),
  'wrong': ('ab ba cc', 'ab <b> cc a'),
  'silent': ('/', ''),
  'long': ('abcabcabca/bbbbb ccc/ cab /', 'abcabcabca bbbbb ccc cab'),
  'short': ('c', 'c'),
}


def Played(text, rate=RATE):
  parts = []
  for letter in text:
    parts.append(np.zeros(round(rate * (PAUSE_SECONDS if letter == '/' else LETTER_SECONDS))))
    if letter != '/':
      times = np.arange(rate // 10) / rate
      parts[-1][: len(times)] = np.sin(2 * np.pi * _HERTZ * (LETTERS.index(letter) + 1) * times) / 2
  return np.float32(np.round(np.concatenate(parts) * 32768) / 32768)


class Recordings(base_input_generator.ArrayInputGenerator):
  @classmethod
  def Params(cls):
    p = super().Params()
    p.Define('sample_rate', RATE, 'Samples a second.')
    p.Define('max_seconds', LIMIT_SECONDS, "The model's limit.")
    p.Define('tokenizer', word_lists.CharTokenizer.Params().Set(vocab_size=8), 'The alphabet.')
    p.batch_size = 2
    return p

  def __init__(self, params):
    super().__init__(params)
    self.CreateChild('tokenizer', self.params.tokenizer)
    self.tokenizer.Prepare('', lambda: [LETTERS])
    self.prepared_tokenizer = self.tokenizer

  def LoadArrays(self):
    waves = [Played(played) for played, _ in RECORDINGS.values()]
    longest = max(map(len, waves))
    return py_utils.NestedMap(
      waveform=np.stack([np.pad(x, [0, longest - len(x)]) for x in waves]),
      samples=np.int32(list(map(len, waves))),
      text=np.array([text for _, text in RECORDINGS.values()]),
      name=np.array(list(RECORDINGS)),
    )


class ToneRecognizer(recognizer.Recognizer):
  """Its score is minus the number of letters. It is unfinished with more than ten."""

  def _CreateLayerVariables(self):
    init = py_utils.WeightInit.Constant(0.3)
    self.CreateVariable('threshold', py_utils.WeightParams([], init))

  def ComputePredictions(self, theta, input_batch):
    return theta.threshold

  def ComputeLoss(self, theta, predictions, input_batch):
    return {'loss': (tf.square(predictions - 0.3), 1.0)}, {}

  def Transcribe(self, theta, waveform, samples):
    batch, time = py_utils.GetShape(waveform)
    count = -(-time // _FRAME)
    padded = tf.pad(waveform, [[0, 0], [0, count * _FRAME - time]])
    frames = tf.reshape(padded, [batch, count, _FRAME])
    angles = np.outer(np.arange(_FRAME), np.arange(1, 5)) * 2 * np.pi * _HERTZ / RATE
    sines, cosines = (frames @ np.float32(f(angles) * 2 / _FRAME) for f in (np.sin, np.cos))
    levels = tf.sqrt(sines**2 + cosines**2)
    loud = tf.reduce_max(levels, 2) > theta.threshold
    starts = loud & ~tf.pad(loud, [[0, 0], [1, 0]])[:, :-1]
    places = tf.sort(tf.where(starts, tf.range(count), count - 1))
    ids = tf.gather(np.int32(self.input.tokenizer.Encode([LETTERS])[0]), tf.argmax(levels, 2))
    length = tf.reduce_sum(tf.cast(starts, tf.int32), 1)
    return py_utils.NestedMap(
      ids=tf.gather(ids, places, batch_dims=1),
      length=length,
      score=-tf.cast(length, tf.float32),
      times=tf.cast(places, tf.float32) * _FRAME / RATE,
      unfinished=length > 10,
    )


@model_registry.RegisterSingleTaskModel
class Tones(base_model_params.SingleTaskModelParams):
  def Train(self):
    return Recordings.Params()

  def Dev(self):
    return Recordings.Params()

  def Task(self):
    p = ToneRecognizer.Params().Set(name='tones')
    p.train.Set(max_steps=2, tpu_steps_per_loop=1)
    return p
