import numpy as np
import pytest
import tensorflow as tf

from ciklo import model_registry
from ciklo.core import cluster_factory
from ciklo.core import errors
from ciklo.core.nested_map import NestedMap
from ciklo.tasks.mesh import camera
from ciklo.tasks.mesh import composing
from ciklo.tasks.mesh import surfaces
from tests.support import runs
from tests.support import samples

trimesh = pytest.importorskip('trimesh', reason='needs the extra `mesh`')


@pytest.fixture
def experiment(tmp_path):
  samples.WriteMeshes(tmp_path)
  key = 'mesh.views.Pixel2MeshMultiView'
  return model_registry.GetExperiment(key, samples.TINY_MESH, '', str(tmp_path))


def Rows(experiment, dataset):
  source = experiment.Input(dataset).Set(draws=1).Instantiate()
  return source.ReadExamples(np.arange(source.NumExamples()))


def test_it_learns_and_writes_closed_meshes_and_a_figure(cli):
  samples.WriteMeshes(cli.folder)
  overrides = samples.TINY_MESH + samples.Quick(200, 0.005) + '; task.num_obj_files : 4'
  flags, folder = (
    [f'--data_dir={cli.folder}', '--executor_train_steps_per_loop=200'],
    cli.logdir / 'decoder_dev',
  )
  cli.Train(overrides, *flags, model='mesh.views.Pixel2Mesh')
  scores, records = runs.Scores(folder)[200], runs.Records(folder, 200)
  assert scores['chamfer'] == pytest.approx(np.mean([x['chamfer'] for x in records]), 1e-3)
  assert scores['chamfer'] < 0.06 and scores['f_score'] > 0 and scores['total_samples'] == 20
  assert [bool(x['file']) for x in records] == [True] * 4 + [False] * 16
  assert trimesh.load(folder / records[0]['file'], process=False).is_volume
  assert list(folder.glob('figures/meshes*.png'))


def test_splits_share_no_view_and_each_view_shows_the_points(experiment):
  splits = [Rows(experiment, dataset) for dataset in ('Train', 'Dev', 'Test', 'Unseen')]
  assert len({name for rows in splits for name in rows.name}) == 4 * (8 + 5 + 5) + 5
  shapes = [{name.split(b'-')[0] for name in rows.name} for rows in splits]
  assert shapes[0] == shapes[1] == shapes[2] and not shapes[0] & shapes[3]
  images = [{x.tobytes() for x in rows.images.reshape(-1, 256)} for rows in splits]
  assert sum(map(len, images)) == len(set.union(*images))
  dev = splits[1]
  for views, rotations, points in zip(dev.images, dev.rotations, dev.points, strict=True):
    for image, rotation in zip(views, rotations, strict=True):
      rows, columns = (np.int32(16 * x) for x in camera.Project(points @ rotation.T))
      assert image[rows, columns].all()


def test_a_made_up_shape_is_its_numbers_alone_and_each_view_shows_its_points(experiment):
  rows = Rows(experiment.Override("datasets['Train'].made_up_share : 0.5"), 'Train')
  made_up = np.flatnonzero([name.startswith(b'made-up') for name in rows.name])
  assert 8 < len(made_up) == len({rows.images[i].tobytes() for i in made_up}) < 24
  again = experiment.Input('Train').Set(draws=1).Instantiate().ReadExamples(made_up[::-1])
  np.testing.assert_array_equal(again.images, rows.images[made_up[::-1]])
  for i in made_up:
    assert np.linalg.norm(rows.points[i], axis=1).max() < 1.0001
    for image, rotation in zip(rows.images[i], rows.rotations[i], strict=True):
      places = tuple(np.int32(16 * x) for x in camera.Project(rows.points[i] @ rotation.T))
      assert image[places].all()


def test_no_unseen_shape_is_part_of_a_made_up_one(experiment, tmp_path):
  experiment.Override("datasets['Train'].made_up_share : 1")
  before, unseen = Rows(experiment, 'Train'), Rows(experiment, 'Unseen').name[0].decode()
  trimesh.creation.torus(1, 0.1).export(tmp_path / f'{unseen.rpartition("-")[0]}.obj')
  np.testing.assert_array_equal(Rows(experiment, 'Train').images, before.images)
  with pytest.raises(errors.UserError, match=r"made_up_share is 1.0; .* any split but 'train'"):
    Rows(experiment.Override('input.made_up_share : 1'), 'Dev')


def test_a_stretched_surface_has_the_areas_and_normals_of_the_stretched_mesh():
  box, linear = trimesh.creation.box(), np.array([[4, 1, 0], [0, -1, 0], [0, 0, 0.5]])
  shares = np.full(20000, box.area / 20000, np.float32)
  found = composing.Mapped(composing.Surface(*surfaces.Sample(box, 20000, 0), shares), linear)
  box.vertices = box.vertices @ linear.T
  assert found.areas.sum() == pytest.approx(box.area, 0.02)
  points, normals = composing.Draw(found, 5000, np.random.default_rng(0))
  cosines = np.abs(normals @ box.face_normals.T)
  np.testing.assert_allclose(cosines.max(1), 1, atol=1e-5)
  assert np.mean(np.isclose(np.abs(points[:, 2]), 0.25)) == pytest.approx(8 / box.area, abs=0.03)


def test_a_mesh_depends_on_its_views_and_not_on_their_order_or_the_batch(experiment):
  task, rows = experiment.Task('Dev').Instantiate(), Rows(experiment, 'Dev')

  def Vertices(examples, views):
    batch = NestedMap(
      {k: tf.constant(rows[k][examples][:, views]) for k in ('images', 'rotations')}
    )
    with cluster_factory.SetEval(True):
      return task.ComputePredictions(task.theta, batch)[-1].vertices[:, 0]

  base = Vertices([0, 1, 2], [0, 1, 2, 3, 4])
  np.testing.assert_allclose(Vertices([0], [3, 0, 4, 2, 1]), base, atol=1e-6)
  assert np.abs(Vertices([0], [0, 1]) - base).max() > 1e-4
