"""Trains a Conformer until it is killed: `conformer_torch.py torchaudio|transformers`."""

import importlib.util
import itertools
import pathlib
import runpy
import sys

import common
import speech
import torch
from torch import nn
from torch.nn import functional


class Torchaudio(nn.Module):
  """It has no positions."""

  def __init__(self):
    # The package imports only beside a CUDA build of PyTorch. This file of it needs no other.
    folder = pathlib.Path(importlib.util.find_spec('torchaudio').origin).parent
    conformer = runpy.run_path(str(folder / 'models/conformer.py'))['Conformer']
    super().__init__()
    self.dropout = nn.Dropout(speech.DROPOUT)
    self.blocks = conformer(
      speech.MODEL_DIM,
      speech.HEADS,
      speech.HIDDEN_DIM,
      speech.LAYERS,
      speech.KERNEL,
      speech.DROPOUT,
    )

  def forward(self, x, real):
    return self.blocks(self.dropout(x), real.sum(1))[0]


class Transformers(nn.Module):
  """It has relative positions."""

  def __init__(self):
    from transformers.models.wav2vec2_conformer import modeling_wav2vec2_conformer as modeling

    super().__init__()
    chances = [
      'hidden_dropout',
      'activation_dropout',
      'attention_dropout',
      'conformer_conv_dropout',
    ]
    config = modeling.Wav2Vec2ConformerConfig(
      hidden_size=speech.MODEL_DIM,
      intermediate_size=speech.HIDDEN_DIM,
      num_hidden_layers=speech.LAYERS,
      num_attention_heads=speech.HEADS,
      conv_depthwise_kernel_size=speech.KERNEL,
      hidden_act='swish',
      position_embeddings_type='relative',
      layerdrop=0.0,
      **dict.fromkeys(chances, speech.DROPOUT),
    )
    self.blocks = modeling.Wav2Vec2ConformerEncoder(config)
    del self.blocks.pos_conv_embed  # It is never called.

  def forward(self, x, real):
    return self.blocks(x, real)[0]


class Model(nn.Module):
  def __init__(self, blocks):
    super().__init__()
    convs = []
    for depth in (1, speech.CHANNELS):
      convs += [nn.Conv2d(depth, speech.CHANNELS, 3, 2, 1), nn.ReLU(inplace=True)]
    self.convs = nn.Sequential(*convs).to(memory_format=torch.channels_last)
    self.proj = nn.Linear(speech.BINS // 4 * speech.CHANNELS, speech.MODEL_DIM)
    self.blocks, self.out = blocks, nn.Linear(speech.MODEL_DIM, speech.CLASSES)

  def forward(self, features, paddings, labels):
    x = self.proj(self.convs(features[:, None]).permute(0, 2, 3, 1).flatten(2))
    real = paddings[:, :: speech.STRIDE] == 0
    logits = self.out(self.blocks(x, real)).flatten(0, 1)
    return functional.cross_entropy(logits, labels.long().masked_fill(~real, -100).flatten())


def Main():
  model = Model({'torchaudio': Torchaudio, 'transformers': Transformers}[sys.argv[1]]())
  arrays = (torch.from_numpy(x).split(speech.BATCH) for x in speech.Arrays().values())
  weights = list(model.parameters())
  adam = torch.optim.Adam(weights, common.LEARNING_RATE, eps=common.EPSILON, fused=True)
  log = common.Log(sum(weight.numel() for weight in weights), torch.__version__)
  for step, batch in enumerate(itertools.cycle(zip(*arrays, strict=True)), 1):
    adam.zero_grad()
    loss = model(*batch)
    loss.backward()
    adam.step()
    log.Step(step, loss.detach())


if __name__ == '__main__':
  Main()
