"""The package keeps to its import rules, and the BUILD files to the imports."""

import graphlib
import re

import pytest

from dev import build_files

PACKAGE = [path for path in build_files.Sources() if path.parts[0] == 'ciklo']
MAY_IMPORT = {
  'core': {'core'},
  'compat': {'core'},
  'model_registry': {'core'},
  'executors': {'executors', 'core'},
  'tasks': {'tasks', 'core'},
  'params': {'params', 'tasks', 'core', 'model_registry'},
  'predictor': {'executors', 'core', 'model_registry'},
  'tools': {'tools', 'predictor', 'executors', 'core', 'model_registry'},
  'trainer': {'tools', 'executors', 'core', 'model_registry'},
}


def Part(path):
  return path.with_suffix('').parts[1]


def test_each_folder_imports_only_what_it_may():
  for source in PACKAGE:
    for target in build_files.Imports(source):
      assert target in PACKAGE and Part(target) in MAY_IMPORT[Part(source)], (source, target)


def test_there_are_no_cycles():
  order = graphlib.TopologicalSorter({path: build_files.Imports(path) for path in PACKAGE})
  assert set(order.static_order()) == set(PACKAGE)


@pytest.mark.parametrize(
  'pattern, owners',
  [
    (r'flags\.DEFINE_', {'trainer'}),
    (r'(v1\.|sessions\.|return )Session\(', {'sessions'}),
    (r'v1\.tpu\.|tf\.tpu\.|CrossReplicaSum|feed(En|De)queue', {'tpu', 'tpu_system'}),
    (r'\b(eval|exec)\(|import pickle|disable_eager_execution|import keras|tf\.keras', set()),
  ],
)
def test_only_its_owners_use_a_thing(pattern, owners):
  users = {x.stem for x in PACKAGE if re.search(pattern, (build_files.ROOT / x).read_text())}
  assert users == owners


def test_build_files_are_in_step_with_the_imports():
  for path, text in build_files.Contents().items():
    assert (build_files.ROOT / path).read_text() == text, f'{path}: run `make build-files`'
