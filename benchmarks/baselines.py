"""Scores what a summarization, OCR, mesh or retrieval experiment has to beat."""

import argparse
from collections.abc import Iterable, Iterator
import itertools
import os
import pathlib
import subprocess
import tempfile
from typing import Any

import numpy as np

from ciklo.executors import process

Texts = list[list[str]]  # The sources, and their targets.
_SIZES = 6, 50, 250, 500, 1000, 1500


def _Source(key: str, dataset: str, data_dir: str) -> Any:
  process.ImportTensorFlow()
  from ciklo import model_registry
  from ciklo.core import cluster_factory

  with cluster_factory.SetEval(True):
    return model_registry.GetExperiment(key, data_dir=data_dir).Input(dataset).Instantiate()


def Examples(key: str, dataset: str, data_dir: str = '') -> Any:
  """Returns all examples of a data set, as evaluation reads them."""
  source = _Source(key, dataset, data_dir)
  return source.ReadExamples(np.arange(source.NumExamples()))


def _FirstWords(rows: Any) -> str:
  """Keeps the first k words, with the k that is best on these very rows."""
  from ciklo.core.text import scores

  def Score(kind: str, k: int) -> Any:
    metric = scores.Rouge(kind)
    for source, summary in zip(rows.src.text, rows.tgt.text, strict=True):
      metric.Update(summary.decode(), ' '.join(source.decode().split()[:k]))
    return metric.value

  best = max(range(1, 41), key=lambda k: Score('rougeL', k))
  values = ', '.join(f'rouge_{x.lower()} {Score(f"rouge{x}", best):.1f}' for x in '12L')
  return f'the first {best} words: {values}'


def _SingleDigits(rows: Any) -> str:
  """Is told where each digit is, and classifies it by logistic regression."""
  from sklearn import datasets
  from sklearn import linear_model

  x, y = datasets.load_digits(return_X_y=True)
  train = np.isin(np.arange(len(y)) % 10, [0, 1, 5], invert=True)
  model = linear_model.LogisticRegression(max_iter=1000).fit(x[train] / 16, y[train])
  strings = [list(map(int, name.split(b'+'))) for name in rows.name]
  wrong = model.predict(x / 16) != y
  cer, exact = wrong[np.concatenate(strings)].mean(), np.mean([not wrong[i].any() for i in strings])
  return f'logistic regression on cut-out digits: cer {cer:.4f}, exact_match {exact:.3f}'


def _Tesseract(rows: Any) -> str:
  """Runs Tesseract's Fraktur model, as it ships, on the same pixels."""
  from PIL import Image

  from ciklo.core.text import scores

  with tempfile.TemporaryDirectory() as folder:
    paths = [f'{folder}/{i}.png' for i in range(len(rows.ink))]
    for path, ink, width in zip(paths, rows.ink, rows.width, strict=True):
      Image.fromarray(255 - np.pad(ink[:width].T, 8)).save(path)
    pathlib.Path(folder, 'list.txt').write_text('\n'.join(paths) + '\n')
    command = ['tesseract', f'{folder}/list.txt', '-', '-l', 'frk', '--psm', '7']
    env = os.environ | {'OMP_THREAD_LIMIT': '1'}
    pages = subprocess.run(command, env=env, capture_output=True, check=True).stdout.decode()
  pairs = [(a.decode(), b.strip()) for a, b in zip(rows.text, pages.split('\f'), strict=True)]
  cer = scores.ErrorRate()
  for pair in pairs:
    cer.Update(*pair)
  return f'Tesseract: cer {cer.value:.4f}, exact_match {np.mean([a == b for a, b in pairs]):.3f}'


def _FixedMesh(rows: Any) -> str:
  """Fits one mesh to these very examples, free to fold, and tries some of their own surfaces."""
  from scipy import spatial
  import tensorflow as tf

  from ciklo.tasks.mesh import losses
  from ciklo.tasks.mesh import surfaces
  from ciklo.tasks.mesh import topology

  mesh, rng = topology.Icosphere(3), np.random.default_rng(0)

  @tf.function
  def Gradient(vertices: Any, points: Any, seed: Any) -> Any:
    copies = tf.tile(vertices[:, None], [1, points.shape[0], 1])
    return tf.gradients(losses.ChamferAndNormal(copies, mesh, points, points, seed)[0], vertices)[0]

  vertices, mean, square = (0.4 * mesh.vertices).astype(np.float32), 0.0, 0.0
  for step, rate in enumerate(np.linspace(0.01, 0, 600).tolist(), 1):  # Adam.
    points = rows.points[rng.choice(len(rows.points), 16)][:, rng.choice(rows.points.shape[1], 256)]
    gradient = Gradient(vertices, points, tf.constant([step, 0])).numpy()
    mean, square = 0.9 * mean + 0.1 * gradient, 0.99 * square + 0.01 * gradient**2
    vertices = vertices - rate * mean / (np.sqrt(square / (1 - 0.99**step)) + 1e-12)
  chamfer, f_score = np.mean(
    [surfaces.Compare(vertices, mesh.faces, x, 0.05) for x in rows.points], 0
  )
  trees = [spatial.KDTree(x) for x in rows.points]
  one_way = np.array([[np.mean(b.query(a[:16])[0] ** 2) for b in trees] for a in rows.points])
  own = (one_way + one_way.T).mean(1).min()
  return f'one fitted mesh: chamfer {chamfer:.4f}, f_score {f_score:.3f}; best true one: {own:.4f}'


def _Retrieved(texts: Texts, vectors: list[np.ndarray]) -> dict[str, float]:
  """Returns the scores that the decoder would give to these vectors of each side's texts."""
  from sklearn import preprocessing

  from ciklo.tasks.retrieval import ranking

  pool = ranking.Pool(['src', 'tgt'])
  for name, own, rows in zip(['src', 'tgt'], texts, vectors, strict=True):
    for text, row in zip(own, preprocessing.normalize(rows), strict=True):
      pool.Update(name, text, row, {})
  return {name: round(x.value, 4) for name, x in pool.Scores([1, 5, 10]).items()}


def _NGrams(min_df: int) -> Any:
  from sklearn.feature_extraction import text

  return text.TfidfVectorizer(
    analyzer='char_wb', ngram_range=(3, 5), min_df=min_df, sublinear_tf=True, dtype=np.float32
  )


def _CommonSpelling(train: Texts, scored: Texts) -> str:
  """Compares TF-IDF vectors of character n-grams, and so learns nothing from the pairing."""
  first, second = map(_NGrams(1).fit(train[0] + train[1]).transform, scored)
  used = np.union1d(first.indices, second.indices)
  found = _Retrieved(scored, [x[:, used].toarray() for x in (first, second)])
  return f'TF-IDF of character n-grams: {found}'


def _Lsi(train: Texts, *others: Texts) -> tuple[np.ndarray, list[list[np.ndarray]]]:
  """Returns the singular values of the joined pairs, and each set's sides on their axes."""
  from scipy import sparse
  from sklearn.utils import extmath

  sides = [_NGrams(2) for _ in train]
  sets = [[side.fit_transform(x) for side, x in zip(sides, train, strict=True)]]
  sets += [[side.transform(x) for side, x in zip(sides, texts, strict=True)] for texts in others]
  joined = sparse.hstack(sets[0], 'csr')
  most = min(_SIZES[-1], *joined.shape)
  values, axes = extmath.randomized_svd(joined, most, n_iter=2, random_state=0)[1:]
  most = int(np.sum(values > 1e-3 * values[0]))  # A small corpus spans fewer dimensions.
  first, second = np.split(axes[:most].T, [sets[0][0].shape[1]])
  return values[:most], [[x @ first, y @ second] for x, y in sets]


def _Cca(train: list[np.ndarray], *others: list[np.ndarray]) -> Iterator[tuple[Any, ...]]:
  """Yields for each ridge its name, the canonical correlations, and the sets on their axes."""
  means = [x.mean(0) for x in train]
  x, y = (side - mean for side, mean in zip(train, means, strict=True))
  spectra, cross = [np.linalg.eigh(side.T @ side) for side in (x, y)], x.T @ y
  for ridge in (0.01, 0.1, 1):
    first, second = (axes / np.sqrt(own + ridge * own.mean()) for own, axes in spectra)
    u, correlations, v = np.linalg.svd(first.T @ cross @ second)
    sets = [[(a - means[0]) @ first @ u, (b - means[1]) @ second @ v.T] for a, b in others]
    yield f'ridge {ridge}, ', correlations, *sets


def _BestOnDev(spaces: Iterable[Any], powers: list[float], dev: Texts, scored: Texts) -> str:
  """Chooses a space, how many axes to keep, and the power of their values that weighs them."""

  def Scores(space: Any, size: int, power: float, final: bool = False) -> dict[str, float]:
    _, values, of_dev, of_scored = space
    texts, sides = (scored, of_scored) if final else (dev, of_dev)
    return _Retrieved(texts, [(x * values**power)[:, :size] for x in sides])

  space, size, power = max(
    itertools.product(spaces, _SIZES, powers), key=lambda x: Scores(*x)['mrr']
  )
  return (
    f'{space[0]}{min(size, len(space[1]))} dimensions, power {power}, with a mrr of '
    f'{Scores(space, size, power)["mrr"]} on Dev: {Scores(space, size, power, final=True)}'
  )


def _Lexical(key: str, dataset: str, data_dir: str) -> str:
  """Scores the ways to retrieve without a neural model."""
  texts = (list(_Source(key, x, data_dir).VocabularyTexts()) for x in ('train', 'dev', dataset))
  train, dev, scored = ([x[0::2], x[1::2]] for x in texts)
  values, sets = _Lsi(train, dev, scored)
  lsi = _BestOnDev([('', values, *sets[1:])], [-1, -0.5, 0, 0.5], dev, scored)
  cca = _BestOnDev(_Cca(*sets), [0, 2, 4], dev, scored)
  return f'{_CommonSpelling(train, scored)}\ncross-language LSI, {lsi}\nCCA after that, {cca}'


def Main() -> None:
  parser = argparse.ArgumentParser(description=__doc__)
  parser.add_argument('model', metavar='KEY')
  parser.add_argument('--dataset', default='test', help='the data set to score')
  parser.add_argument('--data_dir', default='')
  args = parser.parse_args()
  known = {
    'summarization.': _FirstWords,
    'ocr.digits.': _SingleDigits,
    'ocr.archiscribe.': _Tesseract,
    'mesh.': _FixedMesh,
  }
  found = [baseline for start, baseline in known.items() if args.model.startswith(start)]
  if args.model.startswith('retrieval.'):
    print(_Lexical(args.model, args.dataset, args.data_dir))
  elif found:
    print(found[0](Examples(args.model, args.dataset, args.data_dir)))
  else:
    parser.error(f'the key has to start with one of {[*known, "retrieval."]}')


if __name__ == '__main__':
  Main()
