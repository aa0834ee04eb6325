"""The losses of Pixel2Mesh. Each is [batch], for vertices [vertices, batch, 3]."""

import tensorflow as tf

from ciklo.core.state import randomness
from ciklo.tasks.mesh import graph
from ciklo.tasks.mesh import topology


def ChamferAndNormal(
  vertices: tf.Tensor,
  mesh: topology.Sphere,
  points: tf.Tensor,
  normals: tf.Tensor,
  seed: tf.Tensor | None,
) -> tuple[tf.Tensor, tf.Tensor]:
  """Compares the mesh with `points` and their `normals`, both [batch, points, 3].

  A face counts by its area, through a random point on it, or without a `seed` its centre. The
  normal loss is the squared cosine between its edges and the normal of the nearest of `points`.
  """
  a, b, c = (tf.transpose(tf.gather(vertices, ends), [1, 0, 2]) for ends in mesh.faces.T)
  u, v = (1 / 3, 1 / 3) if seed is None else _InTriangle(len(mesh.faces), seed)
  own, areas = a + u * (b - a) + v * (c - a), tf.norm(tf.linalg.cross(b - a, c - a), axis=-1)
  shares = tf.stop_gradient((areas + 1e-12) / tf.reduce_sum(areas + 1e-12, 1, keepdims=True))
  there, back = _Nearest(own, points), _Nearest(points, own)
  to_points = _SquaredNorm(own - _Pick(points, there))
  to_mesh = _SquaredNorm(points - _Pick(own, back))
  sides = tf.math.l2_normalize(tf.stack([b - a, c - b, a - c]), -1, epsilon=1e-8)
  cosines = tf.reduce_sum(sides * _Pick(normals, there), -1)
  chamfer = tf.reduce_sum(shares * to_points, 1) + tf.reduce_mean(to_mesh, 1)
  return chamfer, tf.reduce_mean(tf.square(cosines), [0, 2])


def EdgeLength(vertices: tf.Tensor, mesh: topology.Sphere) -> tf.Tensor:
  """Returns the mean squared length of the edges."""
  sides = tf.gather(vertices, mesh.edges[:, 0]) - tf.gather(vertices, mesh.edges[:, 1])
  return tf.reduce_mean(_SquaredNorm(sides), 0)


def Laplacian(moves: tf.Tensor, mesh: topology.Sphere) -> tf.Tensor:
  """Returns the mean square of how far a vertex has moved from the mean of its neighbours."""
  return tf.reduce_mean(_SquaredNorm(moves - graph.NeighbourMean(moves, mesh)), 0)


def _InTriangle(count: int, seed: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
  u, v = tf.unstack(randomness.Uniform([2, count, 1], seed))
  return tf.where(u + v > 1, 1 - u, u), tf.where(u + v > 1, 1 - v, v)


def _Nearest(points: tf.Tensor, others: tf.Tensor) -> tf.Tensor:
  """Returns for each of `points` the number of the nearest of `others`."""
  points, others = tf.stop_gradient(points), tf.stop_gradient(others)
  # One product gives |q|^2 - 2 p.q, which is the squared distance but for a constant.
  left = tf.pad(-2 * points, [[0, 0], [0, 0], [0, 1]], constant_values=1)
  right = tf.concat([others, _SquaredNorm(others)[..., None]], -1)
  return tf.argmin(tf.matmul(left, right, transpose_b=True), -1, tf.int32)


def _Pick(x: tf.Tensor, indices: tf.Tensor) -> tf.Tensor:
  starts = tf.range(tf.shape(x)[0])[:, None] * tf.shape(x)[1]
  return tf.gather(tf.reshape(x, [-1, 3]), starts + indices)


def _SquaredNorm(x: tf.Tensor) -> tf.Tensor:
  return tf.reduce_sum(tf.square(x), -1)
