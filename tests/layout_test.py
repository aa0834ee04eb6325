"""The package keeps to its import rules, and the BUILD files to the imports."""

import ast
import graphlib
import importlib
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


def IsFace(path):
  in_root = path.parent.as_posix() == 'ciklo/core' and path.stem != '__init__'
  return in_root or path.as_posix() == 'ciklo/core/layers/__init__.py'


def test_the_parts_of_core_and_of_executors_import_only_those_before_them():
  for source in (x for x in PACKAGE if Part(x) in build_files.ORDER and not IsFace(x)):
    order, own = build_files.ORDER[Part(source)], build_files.Part(source)
    assert own or source.parts[2] == '__init__.py', f'{source} has no place in the order'
    for target in (x for x in build_files.Imports(source) if own and Part(x) == Part(source)):
      assert order.index(build_files.Part(target)) <= order.index(own), (source, target)


def test_a_face_only_hands_names_on_and_only_users_import_it():
  for source in PACKAGE:
    assert not any(map(IsFace, build_files.Imports(source))), source
    if IsFace(source):
      _, *statements = ast.parse((build_files.ROOT / source).read_text()).body
      assert all(isinstance(x, ast.ImportFrom) for x in statements), source


def test_only_what_serves_lingvos_files_imports_the_ported_code():
  users = (
    'ciklo/core/ported/',
    'ciklo/core/testing/',
    'ciklo/tools/port/',
    'ciklo/tools/audio_lib',
  )
  users += ('ciklo/compat', 'ciklo/model_registry')
  for source in (x for x in PACKAGE if not (IsFace(x) or str(x).startswith(users))):
    assert not any('ported' in x.parts for x in build_files.Imports(source)), source


def test_a_face_has_all_that_its_namesake_defines():
  for face in filter(IsFace, PACKAGE):
    for source in (x for x in build_files.Imports(face) if x.name == face.name):
      body = ast.parse((build_files.ROOT / source).read_text()).body
      defined = {x.name for x in body if isinstance(x, (ast.ClassDef, ast.FunctionDef))}
      module = importlib.import_module(f'ciklo.core.{face.stem}')
      assert {name for name in defined if name[0] != '_'} <= set(dir(module)), face


def test_what_uses_an_engine_sees_nothing_behind_its_protocol():
  users = ('programs', 'storage', 'driver', 'jobs')
  for source in (x for x in PACKAGE if Part(x) == 'executors' and build_files.Part(x) in users):
    assert not {'session', 'pjrt'} & set(map(build_files.Part, build_files.Imports(source))), source
    assert not re.search(r'\.runtime\b', (build_files.ROOT / source).read_text()), source


def test_jax_is_the_engine_pjrts_alone_and_is_used_by_its_public_names():
  for source in (
    x for x in PACKAGE if x.stem != 'tpu_compiler'
  ):  # That is the session's preflight.
    text = (build_files.ROOT / source).read_text()
    assert 'pjrt' in source.parts or not re.search(r'(import|from) jax\b', text), source
    assert not re.search(r'jax(\.\w+)*\._|import jaxlib|jax\.numpy|jax\.grad', text), source


def test_there_are_no_cycles():
  order = graphlib.TopologicalSorter({path: build_files.Imports(path) for path in PACKAGE})
  assert set(order.static_order()) == set(PACKAGE)


@pytest.mark.parametrize(
  'pattern, owners',
  [
    (r'flags\.DEFINE_', {'trainer'}),
    (r'(v1\.|sessions\.|return )Session\(', {'sessions'}),
    (r'CollectiveReduce', {'device'}),
    (r'ContextVar\b', {'context', 'omissions'}),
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
