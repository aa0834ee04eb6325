"""Rendered views of OBJ files, with points on their surfaces."""

import functools
import itertools
import logging
import math
from typing import Any

import numpy as np
import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base import errors
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.data import archives
from ciklo.core.inputs import base_input_generator
from ciklo.core.state import randomness
from ciklo.core.text import corpus
from ciklo.tasks.mesh import camera
from ciklo.tasks.mesh import composing
from ciklo.tasks.mesh import surfaces

log = logging.getLogger('ciklo')

_SPLITS = ('train', 'dev', 'test', 'unseen')
_STORED_POINTS, _DRAWN_POINTS_PER_PIXEL = 8192, 24
# Changes whenever the same files and params would give other views.
_VERSION = 2
_SOLIDS = 0.3  # The share of a made-up shape's parts that are plain solids.


class MeshViews(base_input_generator.IndexedInputGenerator):
  """Every fifth shape is 'unseen'. 'train', 'dev' and 'test' have different views of the others.

  An example is in the frame of one camera. It has `images` [views, size, size], of which the first
  is that camera's; `rotations` [views, 3, 3] from that frame into each view's; `points` and
  `normals` [points, 3]; and a `name`. On first use the views are rendered into the log directory.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('data_dir', '', 'The folder with the OBJ files, or with archives of them.')
    p.Define('split', 'train', f'One of {_SPLITS}.')
    p.Define('image_size', 64, 'Height and width of a view.')
    p.Define('num_views', 1, 'Views in an example.')
    p.Define('num_points', 2048, 'Points in an example.')
    p.Define('train_views', 160, "Views of each shape for 'train'.")
    p.Define('held_out_views', 12, 'Views of each shape for each other split.')
    p.Define('draws', 1, 'Examples for each of those, with other points and further views.')
    p.Define('made_up_share', 0.0, "The share of examples of 'train' with a made-up shape.")
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    for field in [
      'image_size',
      'num_views',
      'num_points',
      'train_views',
      'held_out_views',
      'draws',
    ]:
      p.Set(**{field: self.check.Integer(field)})
    self.check.Number('num_points', 1, _STORED_POINTS)
    self.check.Number('image_size', 1, 512)
    held, self._total = p.held_out_views, p.train_views + 2 * p.held_out_views
    own = {'train': range(2 * held, self._total), 'dev': range(held, 2 * held)}
    self._views = own.get(self.check.Choice('split', _SPLITS), range(held))
    self.check.Number('num_views', 1, len(self._views))
    if self.check.Number('made_up_share', 0, 1) and p.split != 'train':
      self.check.Fail('made_up_share', "0 for any split but 'train'")
    self._dense = max(_DRAWN_POINTS_PER_PIXEL * p.image_size**2, _STORED_POINTS)
    self._logdir = self.cluster.logdir  # The data are read later, and in another thread.

  def NumExamples(self) -> int:
    return len(self._shapes) * len(self._views) * self.params.draws

  def ExampleSpec(self) -> NestedMap:
    p = self.params
    return NestedMap(
      images=tf.TensorSpec([p.num_views, p.image_size, p.image_size], tf.uint8),
      rotations=tf.TensorSpec([p.num_views, 3, 3]),
      points=tf.TensorSpec([p.num_points, 3]),
      normals=tf.TensorSpec([p.num_points, 3]),
      name=tf.TensorSpec([], tf.string),
    )

  def ReadExamples(self, indices: np.ndarray) -> NestedMap:
    rows = list(map(self._Example, indices))
    return NestedMap({key: np.stack([row[key] for row in rows]) for key in rows[0]})

  def _Example(self, index: int) -> dict[str, np.ndarray]:
    p, rng = self.params, np.random.default_rng(index)
    if p.made_up_share and rng.random() < p.made_up_share:
      return self._MadeUp(index, rng)
    (name, slot), turn = self._shapes[index % len(self._shapes)], index // len(self._shapes)
    first = self._views[turn % len(self._views)]
    chosen = rng.choice(_STORED_POINTS, p.num_points, replace=False)
    others = rng.permutation([view for view in self._views if view != first])[: p.num_views - 1]
    views = [slot * self._total + view for view in (first, *others)]
    return _InFirstFrame(
      f'{name[:-4]}-{first}',
      [self._Row('images', view, p.image_size, p.image_size) for view in views],
      np.stack([self._Row('rotations', view, 3, 3) for view in views]),
      self._Row('surface', slot, 2, _STORED_POINTS, 3)[:, chosen],
    )

  def _MadeUp(self, index: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    p, parts = self.params, [self._Part(rng) for _ in range(composing.PartCount(rng))]
    shape, rotations = composing.Compose(parts, rng), _Rotations(rng, p.num_views)
    images = [camera.Render(shape.points, shape.normals, x, p.image_size) for x in rotations]
    surface = composing.Draw(shape, p.num_points, rng)
    return _InFirstFrame(f'made-up-{index}', images, rotations, surface)

  def _Part(self, rng: np.random.Generator) -> composing.Surface:
    areas, own, size = self._parts.facts['areas'], len(self._shapes), 6 * self._dense
    i = int(rng.integers(own, len(areas)) if rng.random() < _SOLIDS else rng.integers(own))
    points, normals = self._parts.Read('surface', i * size, (i + 1) * size).reshape(2, -1, 3)
    return composing.Surface(points, normals, np.full(self._dense, areas[i] / self._dense, 'f4'))

  def _Row(self, name: str, row: int, *shape: int) -> np.ndarray:
    size = math.prod(shape)
    return self._corpus.Read(name, row * size, (row + 1) * size).reshape(shape)

  @functools.cached_property
  def _shapes(self) -> list[tuple[str, int]]:
    """The split's files, each with its place in the corpus."""
    slots = {name: slot for slot, name in enumerate(self._corpus.facts['names'])}
    unseen, ranked = self.params.split == 'unseen', sorted(slots, key=lambda x: (_Seed(x), x))
    if unseen and len(ranked) < 5:
      raise errors.UserError(f'{self.params.data_dir} needs five meshes to hold one out.')
    return [(name, slots[name]) for i, name in enumerate(ranked) if (i % 5 == 4) == unseen]

  @functools.cached_property
  def _corpus(self) -> corpus.Corpus:
    tree = archives.Tree(self.params.data_dir, ['.obj'])
    about = ['meshes', _VERSION, tree.Stamps(['.obj']), self.params.image_size, self._total]
    return corpus.Corpus(
      corpus.FolderFor(self._logdir, repr(about).encode()),
      {'images': np.uint8, 'rotations': np.float32, 'surface': np.float32},
      functools.partial(self._Build, tree),
    )

  @functools.cached_property
  def _parts(self) -> corpus.Corpus:
    """Dense points of the split's shapes, and then of the plain solids."""
    tree, own = archives.Tree(self.params.data_dir, ['.obj']), dict(self._shapes)

    def Build(append: corpus.Append) -> dict[str, Any]:
      files = (surfaces.Read(data, path) for x, path, data in tree.Read(['.obj']) if x in own)
      areas = list[float]()
      for mesh in itertools.chain(files, surfaces.Solids()):
        append('surface', surfaces.Sample(mesh, self._dense, len(areas)))
        areas.append(float(mesh.area))
      return {'areas': areas}

    about = repr(['parts', _VERSION, tree.Stamps(['.obj']), self._dense]).encode()
    return corpus.Corpus(corpus.FolderFor(self._logdir, about), {'surface': np.float32}, Build)

  def _Build(self, tree: archives.Tree, append: corpus.Append) -> dict[str, Any]:
    size, names = self.params.image_size, list[str]()
    for name, path, data in tree.Read(['.obj']):
      if name in names:
        raise errors.UserError(f'{path} is in another archive too.')
      points, normals = surfaces.Sample(surfaces.Read(data, path), self._dense, _Seed(name))
      if not names:
        log.info('Rendering the meshes of %s; a later start need not.', tree.folder)
      append('surface', [points[:_STORED_POINTS], normals[:_STORED_POINTS]])
      for rotation in _Rotations(np.random.default_rng(_Seed(name)), self._total):
        append('rotations', rotation)
        append('images', camera.Render(points, normals, rotation, size))
      names.append(name)
    if not names:
      raise errors.UserError(f'{tree.folder} holds no OBJ files, packed or unpacked.')
    return {'names': names}


def _Rotations(rng: np.random.Generator, count: int) -> np.ndarray:
  angles = np.radians(rng.uniform([0, -15], [360, 45], [count, 2]))
  return np.stack([camera.Rotation(*x) for x in angles])


def _InFirstFrame(
  name: str, images: list[np.ndarray], rotations: np.ndarray, surface: np.ndarray
) -> dict[str, np.ndarray]:
  points, normals = surface @ rotations[0].T
  return {
    'images': np.stack(images),
    'rotations': rotations @ rotations[0].T,
    'points': points,
    'normals': normals,
    'name': np.array(name.encode(errors='replace'), object),
  }


def _Seed(name: str) -> int:
  """Leaves out the folders, which depend on where an archive was unpacked."""
  return randomness.Hash(name.rpartition('/')[2])
