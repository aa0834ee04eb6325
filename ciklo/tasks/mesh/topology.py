"""The triangle meshes that are deformed: an ellipsoid and its subdivisions."""

import dataclasses
import functools
import itertools

import numpy as np


@dataclasses.dataclass(frozen=True)
class Sphere:
  """A closed mesh with `vertices` [count, 3] on the unit sphere and outward `faces` [faces, 3]."""

  vertices: np.ndarray
  faces: np.ndarray

  @functools.cached_property
  def edges(self) -> np.ndarray:
    """[edges, 2], sorted."""
    return np.unique(np.sort(self.faces[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)), axis=0)

  @functools.cached_property
  def neighbours(self) -> tuple[np.ndarray, np.ndarray]:
    """Each vertex's neighbours [6, count], and their shares of a mean: 0 past the last."""
    lists: list[list[int]] = [[] for _ in self.vertices]
    for a, b in self.edges:
      lists[a].append(b)
      lists[b].append(a)
    shares = [[(i < len(x)) / len(x) for x in lists] for i in range(6)]
    return np.array([(x * 2)[:6] for x in lists], np.int32).T, np.array(shares, np.float32)

  def Subdivided(self) -> 'Sphere':
    """Returns the mesh with a new vertex on each of `edges`, numbered after the old ones."""
    middle = {(a, b): i for i, (a, b) in enumerate(self.edges.tolist(), len(self.vertices))}
    middle |= {(b, a): i for (a, b), i in middle.items()}
    faces = []
    for a, b, c in self.faces.tolist():
      ab, bc, ca = middle[a, b], middle[b, c], middle[c, a]
      faces += [[a, ab, ca], [b, bc, ab], [c, ca, bc], [ab, bc, ca]]
    vertices = np.concatenate([self.vertices, self.vertices[self.edges].mean(1)])
    return Sphere(vertices / np.linalg.norm(vertices, axis=1)[:, None], np.array(faces, np.int32))


@functools.cache
def Icosphere(subdivisions: int) -> Sphere:
  """Returns a mesh of 10 * 4^subdivisions + 2 vertices."""
  if subdivisions:
    return Icosphere(subdivisions - 1).Subdivided()
  golden = (1 + 5**0.5) / 2
  corners = np.array(
    [np.roll([0, a, b * golden], i) for i in range(3) for a in (-1, 1) for b in (-1, 1)]
  )
  faces = [
    face
    for face in itertools.permutations(range(12), 3)
    if face[0] == min(face)
    and np.allclose(np.linalg.norm(corners[[*face]] - corners[[*face[1:], face[0]]], axis=1), 2)
    and np.linalg.det(corners[[*face]]) > 0
  ]
  return Sphere(corners / np.hypot(1, golden), np.array(faces, np.int32))
