"""Trains a workload in PyTorch until it is killed: `train_torch.py WORKLOAD [compile] [bfloat16]`.

With `profile` it prints the milliseconds of a step by op, as JSON, and ends.
"""

import itertools
import json
import math
import sys

import common
import torch
from torch import nn
from torch.nn import functional


class Lstm(nn.Module):
  def __init__(self):
    super().__init__()
    self.table, self.rnn = nn.Embedding(10_000, 200), nn.LSTM(200, 200, 2, batch_first=True)
    self.out = nn.Linear(200, 10_000)
    for second_bias in (self.rnn.bias_hh_l0, self.rnn.bias_hh_l1):  # The workload has one.
      second_bias.requires_grad_(False).zero_()

  def forward(self, ids):
    return self.out(self.rnn(self.table(ids))[0])


class Block(nn.Module):
  def __init__(self):
    super().__init__()
    self.joined = nn.Sequential(nn.LayerNorm(128, 1e-6), nn.Linear(128, 3 * 128))
    self.scale, self.post = nn.Parameter(torch.zeros(32)), nn.Linear(128, 128)
    self.dense = nn.Sequential(
      nn.LayerNorm(128, 1e-6), nn.Linear(128, 512), nn.ReLU(inplace=True), nn.Linear(512, 128)
    )

  def forward(self, x):
    query, key, value = (
      y.transpose(1, 2) for y in self.joined(x).unflatten(2, [3, 4, 32]).unbind(2)
    )
    query = query * (functional.softplus(self.scale) / math.log(2))
    heads = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
    x = x + self.post(heads.transpose(1, 2).flatten(2))
    return x + self.dense(x)


def Model(workload):
  if workload == 'Mlp':
    return nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10))
  if workload == 'Conv':
    layers = []
    for depths in ((1, 20), (20, 50)):
      layers += [nn.Conv2d(*depths, 5, padding=2), nn.ReLU(inplace=True), nn.MaxPool2d(2)]
    layers += [nn.Flatten(), nn.Linear(2450, 300), nn.ReLU(), nn.Linear(300, 10)]
    return nn.Sequential(*layers).to(memory_format=torch.channels_last)
  if workload == 'Lstm':
    return Lstm()
  return nn.Sequential(nn.Embedding(65, 128), *(Block() for _ in range(4)), nn.Linear(128, 65))


def Main():
  workload, *options = sys.argv[1:]
  model, (x, y) = Model(workload), map(torch.from_numpy, common.Arrays(workload))
  x = x.permute(0, 3, 1, 2) if workload == 'Conv' else x
  batch = common.SIZES[workload][0]
  batches = list(zip(x.split(batch), y.long().split(batch), strict=True))
  weights = [weight for weight in model.parameters() if weight.requires_grad]
  adam = torch.optim.Adam(weights, common.LEARNING_RATE, eps=common.EPSILON, fused=True)
  log = common.Log(sum(weight.numel() for weight in weights), torch.__version__)

  def Loss(inputs, labels):
    with torch.autocast('cpu', torch.bfloat16, enabled='bfloat16' in options):
      return functional.cross_entropy(model(inputs).flatten(0, -2), labels.flatten())

  forward = torch.compile(Loss) if 'compile' in options else Loss

  def Step(inputs, labels):
    adam.zero_grad()
    loss = forward(inputs, labels)
    loss.backward()
    adam.step()
    return loss.detach()

  if 'profile' in options:
    return Profile(lambda: Step(*batches[0]))
  for step, batch in enumerate(itertools.cycle(batches), 1):
    log.Step(step, Step(*batch))


def Profile(step):
  for _ in range(2):  # The first is a warm-up.
    with torch.profiler.profile() as profile:
      for _ in range(common.PROFILED_STEPS):
        step()
  times = {x.key: x.self_cpu_time_total for x in profile.key_averages()}
  print(json.dumps({name: x / 1e3 / common.PROFILED_STEPS for name, x in times.items()}))


if __name__ == '__main__':
  Main()
