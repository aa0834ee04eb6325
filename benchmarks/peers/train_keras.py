"""Trains a workload in Keras 3 until it is killed: `train_keras.py WORKLOAD [jit] [unroll]`.

`KERAS_BACKEND` chooses TensorFlow or JAX.
"""

import math
import sys

import common
import keras
from keras import layers
from keras import ops


class Block(layers.Layer):
  def __init__(self):
    super().__init__()
    self.joined = keras.Sequential([layers.LayerNormalization(epsilon=1e-6), layers.Dense(3 * 128)])
    self.scale, self.post = self.add_weight([32], 'zeros'), layers.Dense(128)
    self.dense = keras.Sequential(
      [layers.LayerNormalization(epsilon=1e-6), layers.Dense(512, 'relu'), layers.Dense(128)]
    )

  def call(self, x):
    query, key, value = ops.unstack(ops.reshape(self.joined(x), [-1, 64, 3, 4, 32]), axis=2)
    query *= ops.softplus(self.scale) / math.log(2)
    heads = ops.dot_product_attention(query, key, value, is_causal=True)
    x += self.post(ops.reshape(heads, [-1, 64, 128]))
    return x + self.dense(x)


def Body(workload, unroll):
  if workload == 'Mlp':
    return [layers.Dense(64, 'relu')]
  if workload == 'Conv':
    body = []
    for depth in (20, 50):
      body += [layers.Conv2D(depth, 5, padding='same', activation='relu'), layers.MaxPooling2D()]
    return [*body, layers.Flatten(), layers.Dense(300, 'relu')]
  if workload == 'Lstm':
    rnns = [layers.LSTM(200, return_sequences=True, unroll=unroll) for _ in range(2)]
    return [layers.Embedding(10_000, 200), *rnns]
  return [layers.Embedding(65, 128), *(Block() for _ in range(4))]


def Main():
  workload, *options = sys.argv[1:]
  (batch, shape, classes), (x, y) = common.SIZES[workload], common.Arrays(workload)
  first = keras.Input(shape, batch, x.dtype.name)
  model = keras.Sequential([first, *Body(workload, 'unroll' in options), layers.Dense(classes)])
  at_once = 100 if workload == 'Mlp' else 1
  model.compile(
    keras.optimizers.Adam(common.LEARNING_RATE, epsilon=common.EPSILON),
    keras.losses.SparseCategoricalCrossentropy(from_logits=True),
    steps_per_execution=at_once,
    jit_compile='jit' in options,
  )
  log = common.Log(model.count_params(), keras.__version__)

  class Counter(keras.callbacks.Callback):
    step = 0

    def on_train_batch_end(self, batch, logs):
      self.step += at_once
      log.Step(self.step, logs['loss'])

  model.fit(x, y, batch, epochs=10**9, verbose=0, shuffle=False, callbacks=[Counter()])


if __name__ == '__main__':
  Main()
