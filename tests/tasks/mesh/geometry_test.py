import numpy as np
import pytest
import tensorflow as tf

from ciklo.core import errors
from ciklo.tasks.mesh import camera
from ciklo.tasks.mesh import features
from ciklo.tasks.mesh import graph
from ciklo.tasks.mesh import losses
from ciklo.tasks.mesh import surfaces
from ciklo.tasks.mesh import topology

trimesh = pytest.importorskip('trimesh', reason='needs the extra `mesh`')
SPHERE, RNG = topology.Icosphere(1), np.random.RandomState(0)
SQUARE = 'v 0 0 0\nv 2 0 0\nv 2 2 0\nv 0 2 0\nf 1 2 3 4\n'


def test_unpooling_keeps_the_surface_closed_outward_and_in_place():
  coarse = trimesh.Trimesh(SPHERE.vertices, SPHERE.faces)
  vertices = graph.Unpool(tf.constant(SPHERE.vertices), SPHERE)
  fine = trimesh.Trimesh(vertices.numpy(), topology.Icosphere(2).faces)
  assert (
    fine.is_volume and len(fine.vertices) == 162 and fine.volume == pytest.approx(coarse.volume)
  )


def test_the_neighbour_mean_and_its_gradient_are_the_adjacency_matrix():
  matrix = (
    trimesh.Trimesh(SPHERE.vertices, SPHERE.faces, process=False).edges_sparse.toarray() * 1.0
  )
  matrix /= matrix.sum(1, keepdims=True)
  x, upstream = map(tf.constant, RNG.randn(2, 42, 2, 3))
  with tf.GradientTape() as tape:
    tape.watch(x)
    mean = graph.NeighbourMean(x, SPHERE)
  np.testing.assert_allclose(mean, np.tensordot(matrix, x, 1), atol=1e-6)
  wanted = np.tensordot(matrix.T, upstream, 1)
  np.testing.assert_allclose(tape.gradient(mean, x, upstream), wanted, atol=1e-6)


def test_losses_and_scores_between_two_spheres():
  fine = topology.Icosphere(3)
  unit, dense = np.float32(fine.vertices), np.float32(topology.Icosphere(4).vertices)
  vertices = tf.constant(unit[:, None])
  for seed in (None, tf.constant([1, 2])):
    chamfer, normal = losses.ChamferAndNormal(vertices, fine, dense[None] / 2, dense[None], seed)
    assert float(chamfer[0]) == pytest.approx(2 * 0.5**2, rel=0.02) and normal[0] < 0.01
  assert surfaces.Compare(unit, fine.faces, dense / 2, 0.4) == (pytest.approx(0.5, rel=0.02), 0)
  assert surfaces.Compare(unit, fine.faces, dense, 0.2)[1] == 1
  lengths = trimesh.Trimesh(unit, fine.faces).edges_unique_length
  assert float(losses.EdgeLength(vertices, fine)[0]) == pytest.approx(np.mean(lengths**2), 1e-4)
  assert losses.Laplacian(0 * vertices + 3, fine) < 1e-10 < losses.Laplacian(vertices, fine)


def test_a_vertex_is_projected_where_the_renderer_draws_it():
  rotation, place = camera.Rotation(0.7, 0.3), np.float32([0.5, 0.4, -0.2])
  normals = np.float32(topology.Icosphere(4).vertices)
  image = camera.Render(place + normals / 10, normals, rotation, 32)
  rows, columns = camera.Project(rotation @ place)
  centre = (np.argwhere(image).mean(0) + 0.5) / 32
  np.testing.assert_allclose([rows, columns], centre, atol=0.02)
  ramps = np.stack(np.meshgrid(*[(np.arange(8) + 0.5) / 8] * 2, indexing='ij'), -1)
  places = (tf.constant([0.3, x], tf.float32) for x in (rows, columns))
  found = features.Interpolate(tf.constant([0 * ramps, ramps], tf.float32), *places)
  np.testing.assert_allclose(found, [[0, 0], [rows, columns]], atol=1e-6)


@pytest.mark.parametrize(
  'data',
  [
    SQUARE.replace('\n', '\r\n\r\n').encode('utf-16'),
    SQUARE.replace(' ', '\t ').encode('utf-8-sig'),
    b'# W\xfcrfel\nmtllib gone.mtl\n'
    + SQUARE.replace('1 2 3 4', '-4/1/1 2//1 \\\n 3/1 4 # x').encode(),
    SQUARE.replace(' 0\n', ' 0 1 1 1\n').replace('f', 'v 9 9 9\nf').encode(),
  ],
)
def test_any_spelling_of_a_mesh_reads_alike(data):
  mesh = surfaces.Read(data, 'x.obj')
  np.testing.assert_array_equal(mesh.triangles, surfaces.Read(SQUARE.encode(), '').triangles)
  assert mesh.area == pytest.approx(2)


@pytest.mark.parametrize(
  'old, new, message',
  [
    ('2 0 0', '2,5 0 0', 'x.obj:2: a vertex needs'),
    ('2 0 0', 'nan 0 0', 'x.obj:2'),
    ('2 0 0', '1e999 0 0', 'x.obj:2'),
    ('3 4', '3 5', 'x.obj:5: the face has'),
    ('3 4', '3 0', 'x.obj:5'),
    (' 3 4', '', 'x.obj:5: a face needs'),
    ('f', 'l', 'x.obj has no faces'),
    ('3 4', '2', 'x.obj have no area'),
  ],
)
def test_a_bad_mesh_is_named(old, new, message):
  with pytest.raises(errors.UserError, match=message):
    surfaces.Read(SQUARE.replace(old, new).encode(), 'x.obj')
