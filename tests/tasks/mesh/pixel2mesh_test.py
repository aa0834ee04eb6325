import numpy as np
import pytest
import tensorflow as tf

from ciklo import model_registry
from ciklo.core import cluster_factory
from ciklo.core.nested_map import NestedMap
from ciklo.tasks.mesh import camera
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
