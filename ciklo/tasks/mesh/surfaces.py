"""Reads, writes, samples and compares surfaces on the host. This needs the extra `mesh`."""

import io
from typing import Any

import numpy as np

from ciklo.core.base import errors
from ciklo.tasks.mesh import obj


def Read(data: bytes, path: str) -> Any:
  """Returns an OBJ file as a `trimesh.Trimesh` that just fits into the unit sphere."""
  points, faces = obj.Read(data, path)
  lines = [f'v {x!r} {y!r} {z!r}\n' for x, y, z in points.tolist()]
  lines += [f'f {" ".join(str(i + 1) for i in face)}\n' for face in faces]
  mesh = _Library().load(io.StringIO(''.join(lines)), 'obj', force='mesh', process=False)
  mesh.remove_unreferenced_vertices()
  vertices = mesh.vertices - mesh.vertices.min(0) / 2 - mesh.vertices.max(0) / 2
  vertices /= np.abs(vertices).max() or 1
  mesh.vertices = vertices / (np.linalg.norm(vertices, axis=1).max() or 1)
  if mesh.area < 1e-9:
    raise errors.UserError(f'the faces of {path} have no area.')
  return mesh


def Solids() -> list[Any]:
  """Returns a ball, a box, a cylinder, a cone and a capsule, each about a unit in radius."""
  make = _Library().creation
  solids = [make.icosphere(), make.box([1.2] * 3), make.cylinder(0.7, 1.4), make.cone(0.7, 1.4)]
  return [x.apply_translation(-x.bounds.mean(0)) for x in (*solids, make.capsule(1.4, 0.3))]


def Sample(mesh: Any, count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
  """Returns points [count, 3] that are spread evenly over a surface, and its normals there."""
  points, faces = _Library().sample.sample_surface(mesh, count, seed=seed)[:2]
  return np.asarray(points, np.float32), np.asarray(mesh.face_normals[faces], np.float32)


def Compare(
  vertices: np.ndarray, faces: np.ndarray, points: np.ndarray, threshold: float
) -> tuple[float, float]:
  """Returns the Chamfer distance and the F-score between `points` and as many on a mesh.

  The first is the sum of the mean squared distances to the nearest point, in both directions. The
  second is the harmonic mean of the two shares of points that are within `threshold`.
  """
  from scipy import spatial

  if not np.isfinite(vertices).all():
    return float('nan'), 0.0
  own, _ = Sample(_Library().Trimesh(vertices, faces, process=False), len(points), seed=0)
  there, back = (spatial.KDTree(a).query(b)[0] for a, b in ((points, own), (own, points)))
  precision, recall = np.mean(there < threshold), np.mean(back < threshold)
  f_score = 2 * precision * recall / (precision + recall or 1)
  return float(np.mean(there**2) + np.mean(back**2)), float(f_score)


def ToObj(vertices: np.ndarray, faces: np.ndarray) -> str:
  """Returns the text of an OBJ file."""
  lines = [f'v {x:.5f} {y:.5f} {z:.5f}\n' for x, y, z in vertices.tolist()]
  return ''.join(lines + [f'f {a} {b} {c}\n' for a, b, c in (faces + 1).tolist()])


def _Library() -> Any:
  try:
    import trimesh
  except ImportError:
    raise errors.UserError("meshes need trimesh: pip install 'ciklo[mesh]'.") from None
  return trimesh
