"""Makes up shapes from turned and stretched copies of others."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ciklo.tasks.mesh import camera

# Chances of one, two and three parts, and that a part lies any way up.
_PART_COUNTS, _TUMBLED = (0.4, 0.35, 0.25), 0.5
_MOST_STRETCH, _LESSER_SIZES = 1.6, (0.3, 0.9)
# The first points stand for all, where a mean or a random choice is wanted.
_FEW = 8192


class Surface(NamedTuple):
  """`points` and `normals` [count, 3] in random order, and the area [count] that each is for."""

  points: np.ndarray
  normals: np.ndarray
  areas: np.ndarray


def PartCount(rng: np.random.Generator) -> int:
  """Draws how many parts a shape has."""
  return 1 + int(rng.choice(len(_PART_COUNTS), p=_PART_COUNTS))


def Compose(parts: Sequence[Surface], rng: np.random.Generator) -> Surface:
  """Returns one shape, with about a part's count of points, placed as `surfaces.Read` places one.

  Each further part is smaller, and has its centre on the surface of the first. What lies within
  another part stays. The result's points are in the order of the parts.
  """
  maps = [_Map(rng) * (rng.uniform(*_LESSER_SIZES) if i else 1) for i in range(len(parts))]
  few = [Mapped(_First(part, _FEW), x) for part, x in zip(parts, maps, strict=True)]
  areas, placed = np.array([x.areas.sum() for x in few]), []
  for i, (part, linear) in enumerate(zip(parts, maps, strict=True)):
    own = Mapped(_First(part, round(len(part.points) * areas[i] / areas.sum()) + 1), linear)
    placed.append(own._replace(points=own.points + rng.choice(few[0].points) * bool(i)))
  points, normals, shares = map(np.concatenate, zip(*placed, strict=True))
  columns = np.ascontiguousarray(points.T)  # Each reduction then runs along memory.
  columns -= (columns.min(1, keepdims=True) + columns.max(1, keepdims=True)) / 2
  radius = np.sqrt(np.square(columns).sum(0).max())
  return Surface((columns / radius).T, normals, shares / radius**2)


def Mapped(surface: Surface, linear: np.ndarray) -> Surface:
  """Returns the image of a surface under an invertible [3, 3]."""
  normals = camera.Times(np.linalg.inv(linear).T * abs(np.linalg.det(linear)), surface.normals)
  growth = np.sqrt(np.einsum('ij,ij->i', normals, normals) + 1e-20)  # A sliver has no normal.
  points = camera.Times(linear, surface.points)
  return Surface(points, normals / growth[:, None], surface.areas * growth)


def Draw(surface: Surface, count: int, rng: np.random.Generator) -> np.ndarray:
  """Returns the points and the normals [2, count, 3] at places that are spread evenly."""
  totals = np.cumsum(surface.areas, dtype=np.float64)
  chosen = np.searchsorted(totals, rng.uniform(0, totals[-1], count))
  return np.stack([surface.points[chosen], surface.normals[chosen]])


def _First(surface: Surface, count: int) -> Surface:
  points, normals, areas = (x[:count] for x in surface)
  return Surface(points, normals, areas * np.float32(len(surface.areas) / len(areas)))


def _Map(rng: np.random.Generator) -> np.ndarray:
  if rng.random() < _TUMBLED:
    turn, scales = np.linalg.qr(rng.normal(size=[3, 3]))
    turn *= np.sign(np.diag(scales))
  else:
    turn = camera.Rotation(rng.uniform(0, 2 * np.pi), 0) * [rng.choice([-1, 1]), 1, 1]
  return turn * _MOST_STRETCH ** rng.uniform(-1, 1, 3)
