"""Reads, writes, samples and compares surfaces on the host. This needs the extra `mesh`."""

import io
import re
from typing import Any

import numpy as np

from ciklo.core import errors
from ciklo.core import files

_NUMBER = r'[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?'
_VERTEX = re.compile(rf'v((?: {_NUMBER}){{3}})(?: {_NUMBER})*', re.ASCII)
_FACE = re.compile(r'f(?: -?\d{1,9}(?:/[-\d/]*)?){3,}', re.ASCII)


def Read(data: bytes, path: str) -> Any:
  """Returns an OBJ file as a `trimesh.Trimesh` that just fits into the unit sphere."""
  mesh = _Library().load(io.StringIO(_Geometry(data, path)), 'obj', force='mesh', process=False)
  mesh.remove_unreferenced_vertices()
  vertices = mesh.vertices - mesh.vertices.min(0) / 2 - mesh.vertices.max(0) / 2
  vertices /= np.abs(vertices).max() or 1
  mesh.vertices = vertices / (np.linalg.norm(vertices, axis=1).max() or 1)
  if mesh.area < 1e-9:
    raise errors.UserError(f'the faces of {path} have no area.')
  return mesh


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


def _Geometry(data: bytes, path: str) -> str:
  """Returns the vertices and faces alone. The library would pass over a bad one in silence."""
  if files.EncodingOf(data) == 'utf-8-sig':  # Comments and names come in any encoding.
    data = data.decode(errors='ignore').encode()
  vertices, faces, pending = list[str](), list[tuple[int, list[int]]](), ''
  for number, raw in enumerate(files.DecodeText(data, path).split('\n'), 1):
    line, pending = ' '.join((pending + raw).partition('#')[0].split()), ''
    keyword = line.partition(' ')[0]
    if line.endswith('\\') and keyword in 'vf':
      pending = line[:-1] + ' '
    elif keyword == 'v':
      if not (match := _VERTEX.fullmatch(line)) or not np.isfinite(
        sum(map(float, match[1].split()))
      ):
        raise errors.UserError(
          f'{path}:{number}: a vertex needs three numbers such as 1.5, not {errors.Excerpt(line)}.'
        )
      vertices.append(f'v{match[1]}')
    elif keyword == 'f':
      if not _FACE.fullmatch(line):
        raise errors.UserError(
          f'{path}:{number}: a face needs three or more vertices, not {errors.Excerpt(line)}.'
        )
      corners = [int(corner.partition('/')[0]) for corner in line.split()[1:]]
      faces.append((number, [i + len(vertices) + 1 if i < 0 else i for i in corners]))
  if not faces:
    raise errors.UserError(f'{path} has no faces; is it a Wavefront OBJ file?')
  for number, corners in faces:
    if min(corners) < 1 or max(corners) > len(vertices):
      raise errors.UserError(
        f"{path}:{number}: the face has a vertex that is not among the file's {len(vertices):,}."
      )
  return '\n'.join(vertices + ['f ' + ' '.join(map(str, x)) for _, x in faces]) + '\n'


def _Library() -> Any:
  try:
    import trimesh
  except ImportError:
    raise errors.UserError("meshes need trimesh: pip install 'ciklo[mesh]'.") from None
  return trimesh
