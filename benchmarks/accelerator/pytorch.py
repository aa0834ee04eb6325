"""GPT-2's training in PyTorch: compiled, under autocast, with fused attention and fused Adam."""

from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import attention
from torch.nn import functional

from benchmarks.accelerator import model

_KERNELS = [
  getattr(attention.SDPBackend, x) for x in ('CUDNN_ATTENTION', 'FLASH_ATTENTION', 'MATH')
]


def _Dense(weight: np.ndarray) -> nn.Linear:
  layer = nn.Linear(*weight.shape)
  layer.weight.data = torch.tensor(weight.T.copy())
  nn.init.zeros_(layer.bias)
  return layer


class _Block(nn.Module):
  def __init__(self, sizes: model.Sizes, i: int) -> None:
    super().__init__()
    self.heads = sizes.heads
    self.first, self.second = (nn.LayerNorm(sizes.width, model.NORM_EPSILON) for _ in range(2))
    self.joined = _Dense(sizes.Weight(f'query_{i}', f'key_{i}', f'value_{i}'))
    self.post, self.up, self.down = (
      _Dense(sizes.Weight(f'{x}_{i}')) for x in ('post', 'up', 'down')
    )

  def forward(self, x: torch.Tensor) -> torch.Tensor:
    three = self.joined(self.first(x)).unflatten(2, [3, self.heads, -1]).unbind(2)
    heads = (y.transpose(1, 2) for y in three)
    mixed = functional.scaled_dot_product_attention(*heads, is_causal=True)
    x = x + self.post(mixed.transpose(1, 2).flatten(2))
    return x + self.down(functional.gelu(self.up(self.second(x)), approximate='tanh'))


class _Gpt2(nn.Module):
  def __init__(self, sizes: model.Sizes) -> None:
    super().__init__()
    self.table, self.places = (
      nn.Parameter(torch.tensor(sizes.Weight(x))) for x in ('table', 'places')
    )
    self.blocks = nn.Sequential(*(_Block(sizes, i) for i in range(sizes.layers)))
    self.last = nn.LayerNorm(sizes.width, model.NORM_EPSILON)

  def forward(self, ids: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    with torch.autocast(ids.device.type, torch.bfloat16):
      # Autocast alone would leave the skip connections in float32, which the others do not.
      x = (functional.embedding(ids, self.table) + self.places).bfloat16()
      logits = functional.linear(self.last(self.blocks(x)), self.table)
      return functional.cross_entropy(logits.flatten(0, 1), labels.flatten())


class Torch:
  """Has the methods of those in `systems`."""

  def __init__(self, sizes: model.Sizes, ids: Any, labels: Any, mode: str) -> None:
    self._gpu = torch.cuda.is_available()
    device = 'cuda' if self._gpu else 'cpu'
    self._model = torch.compile(_Gpt2(sizes).to(device), mode=mode, fullgraph=True)
    self._weights = list(self._model.parameters())
    settings = model.LEARNING_RATE, model.BETAS, model.EPSILON, model.WEIGHT_DECAY
    self._adam = torch.optim.AdamW(self._weights, *settings, fused=True)
    self._feed = [torch.tensor(x, dtype=torch.int64, device=device) for x in (ids, labels)]

  def Describe(self) -> dict[str, Any]:
    chip = torch.cuda.get_device_name() if self._gpu else 'cpu'
    return {'chip': chip, 'by': f'torch {torch.__version__}'}

  def Run(self) -> float:
    losses = []
    with attention.sdpa_kernel(_KERNELS, set_priority=True):
      for batch in zip(*self._feed, strict=True):
        self._adam.zero_grad()
        loss = self._model(*batch)
        losses.append(loss.detach().clone())
        loss.backward()
        nn.utils.clip_grad_norm_(self._weights, model.CLIP)
        self._adam.step()
    return torch.stack(losses).mean().item()
