"""Writes every BUILD file from the imports: `python -m dev.build_files`."""

import ast
from collections.abc import Iterator
import functools
import pathlib

ROOT = pathlib.Path(__file__).absolute().parents[1]
_TREES = ('ciklo', 'tests', 'benchmarks', 'dev')
_HEADER = '# Written by dev/build_files.py from the imports; run `make build-files`.\n'
_TOP = ['//:__pkg__', '//ciklo:__pkg__', '//ciklo/tools:__subpackages__']
# Who may import a folder, besides itself, tests and benchmarks. Anyone may import a face of `core`.
_USERS = {
  'core': [*_TOP, *(f'//ciklo/{x}:__subpackages__' for x in ('executors', 'params', 'tasks'))],
  'executors': _TOP,
  'tasks': [*_TOP, '//ciklo/params:__subpackages__'],
  'params': _TOP,
  'tools': _TOP,
}
# The parts of two folders. Each imports only those before it.
ORDER = {
  'core': [
    'base',
    'config',
    'state',
    'tensors',
    'model',
    'summaries',
    'decoding',
    'layers',
    'scoring',
    'data',
    'text',
    'audio',
    'inputs',
    'training',
    'task',
    'ported',
    'testing',
  ],
  'executors': [
    'base',
    'process',
    'tracing',
    'engine',
    'session',
    'pjrt',
    'engines',
    'inputs',
    'storage',
    'programs',
    'driver',
    'export',
    'jobs',
    'placement',
  ],
}
_BINARIES = {'trainer': 'ciklo/trainer.py', 'ciklo_tool': 'ciklo/tools/cli.py'}
_DATA = {
  'tests/stored_test.py': ['//tests/stored'],
  'tests/support/vectors.py': ['//tests/vectors'],
  'tests/support/twins.py': ['//tests/vectors'],
  'tests/support/llamas.py': ['//tests/stored'],
  'tests/support/whispers.py': ['//tests/stored'],
  'tests/trainer_test.py': ['//docs'],
  'tests/docs_test.py': ['//docs', '//:README.md'],
  'tests/lingvo_test.py': ['//tests/stored'],
  'tests/released/api_test.py': ['//tests/stored'],
  'tests/released/runs_test.py': ['//tests/stored'],
  'tests/tasks/ocr/encoder_test.py': ['//tests/stored'],
  'dev/reference/pages.py': ['frame.html.jinja2', 'index.html.jinja2', 'module.html.jinja2'],
  'tests/ported/speller.py': ['lines.txt'],
  'ciklo/core/task/lacking.py': ['lacking.txt'],
  'dev/lingvo_tables.py': ['//docs', '//tests/vectors'],
  'ciklo/tools/new.py': ['templates/task.txt', 'templates/test.txt'],
}
# It reads the whole checkout, which a sandbox does not have.
_NOT_UNDER_BAZEL = {'tests/layout_test.py'}

Path = pathlib.PurePosixPath
_LAYERS = Path('ciklo/core/layers/__init__.py')


@functools.cache
def Sources() -> list[Path]:
  """Returns all Python files, relative to the root."""
  found = (path for tree in _TREES for path in (ROOT / tree).rglob('*.py'))
  return sorted(Path(path.relative_to(ROOT).as_posix()) for path in found)


@functools.cache
def Imports(source: Path) -> set[Path]:
  """Returns the project's files that a file imports, at any depth of its code."""

  def Names() -> Iterator[list[str]]:
    for node in ast.walk(ast.parse((ROOT / source).read_text(encoding='utf-8'))):
      if isinstance(node, ast.Import):
        yield from ([alias.name] for alias in node.names)
      elif isinstance(node, ast.ImportFrom):
        yield from ([f'{node.module}.{alias.name}', str(node.module)] for alias in node.names)

  modules = {'.'.join(x.with_suffix('').parts).removesuffix('.__init__'): x for x in Sources()}
  found = (next((modules[x] for x in names if x in modules), None) for names in Names())
  return {path for path in found if path and path != source}


def Part(source: Path) -> str | None:
  """Returns the entry of `ORDER` that a file belongs to."""
  top, folder, name, *_ = *source.with_suffix('').parts, '', ''
  return name if top == 'ciklo' and name in ORDER.get(folder, []) else None


def _Visibility(source: Path) -> list[str]:
  """Returns who may import a file."""
  if source.parts[0] != 'ciklo' or len(source.parts) == 2:
    return ['//visibility:public']
  folder, part = source.parts[1], Part(source)
  if folder == 'core' and (part is None or source == _LAYERS):
    return ['//visibility:public']  # A face.
  users = {*_USERS[folder], '//benchmarks:__pkg__', '//tests:__subpackages__'}
  if part is None:
    return sorted({*users, f'//ciklo/{folder}:__subpackages__'})
  later = ORDER[folder][ORDER[folder].index(part) :]
  packages = (x for x in later if (ROOT / 'ciklo' / folder / x).is_dir())
  inside = (f'//ciklo/{folder}/{name}:__subpackages__' for name in packages)
  return sorted({*users, f'//ciklo/{folder}:__pkg__', *inside})


def _Label(source: Path) -> str:
  return f'//{source.parent}:{source.stem}'


def _Deps(source: Path) -> list[str]:
  """Returns the imports, and the `__init__.py` files on the way to the source."""
  inits = (folder / '__init__.py' for folder in source.parents)
  # A package that hands on its modules' names depends on them, and not they on it.
  around = {path for path in inits if path in Sources() and not Imports(path)}
  return sorted(map(_Label, (Imports(source) | around) - {source}))


def _Rule(kind: str, **attributes: str | list[str]) -> str:
  lines = [f'{kind}(']
  for name, value in attributes.items():
    if isinstance(value, str):
      lines.append(f'    {name} = "{value}",')
    elif len(value) == 1:
      lines.append(f'    {name} = ["{value[0]}"],')
    elif value:
      lines += [f'    {name} = [', *(f'        "{item}",' for item in value), '    ],']
  return '\n'.join([*lines, ')\n'])


def _File(rules: list[str], visibility: list[str]) -> str:
  kinds = ', '.join(sorted({f'"{x.partition("(")[0]}"' for x in rules if x.startswith('py_')}))
  load = [f'load("@rules_python//python:defs.bzl", {kinds})\n'] if kinds else []
  return '\n'.join([_HEADER, *load, _Rule('package', default_visibility=visibility), *rules])


def _Target(source: Path, default_visibility: list[str]) -> str:
  data = _DATA.get(str(source), [])
  if not source.name.endswith('_test.py'):
    visibility = [] if _Visibility(source) == default_visibility else _Visibility(source)
    return _Rule(
      'py_library',
      name=source.stem,
      srcs=[source.name],
      data=data,
      visibility=visibility,
      deps=_Deps(source),
    )
  return _Rule(
    'py_test',
    name=source.stem,
    size='large',
    srcs=[source.name, '//dev:pytest_main.py'],
    args=[str(source)],
    data=[*data, '//:pyproject.toml'],
    main='//dev:pytest_main.py',
    # Tests also reach code by name: through the registry, and as commands.
    deps=[*_Deps(source), '//:everything'],
  )


def Contents() -> dict[Path, str]:
  """Returns the text of each BUILD file."""
  public, files = ['//visibility:public'], {}
  for folder in sorted({source.parent for source in Sources()}):
    own = [x for x in Sources() if x.parent == folder and str(x) not in _NOT_UNDER_BAZEL]
    visibility = _Visibility(folder / 'any.py')
    rules = [_Target(source, visibility) for source in own]
    exported = [x.name for x in own if str(x) in (*_BINARIES.values(), 'dev/pytest_main.py')]
    rules += [f'exports_files(["{name}"])\n' for name in exported]
    files[folder / 'BUILD'] = _File(rules, visibility)
  for folder, pattern in (
    ('docs', '*.*'),
    ('tests/stored', '*/**'),
    ('tests/vectors', '**/*.json'),
  ):
    group = f'filegroup(\n    name = "{Path(folder).name}",\n    srcs = glob(["{pattern}"]),\n)\n'
    files[Path(folder, 'BUILD')] = _File([group], public)

  def Under(*folders: str) -> list[str]:
    libraries = (x for x in Sources() if not x.name.endswith('_test.py'))
    return [_Label(x) for x in libraries if str(x).startswith(folders)]

  # A user's file may import any of these.
  library = Under(
    'ciklo/compat', 'ciklo/predictor', 'ciklo/core/', 'ciklo/executors/', 'ciklo/params/'
  )
  root = [_Rule('py_library', name='library', deps=library)]
  for name, path in _BINARIES.items():
    # A sweep starts the trainer, without importing it.
    own = dict.fromkeys(_Label(Path(x)) for x in (path, _BINARIES['trainer']))
    main, deps = f'{_Label(Path(path))}.py', [':library', *own]
    root.append(_Rule('py_binary', name=name, srcs=[main], main=main, deps=deps))
  everything = Under(
    'ciklo/tools/cli', 'ciklo/trainer', 'tests/conftest', 'tests/support/', 'tests/ported/'
  )
  root.append(_Rule('py_library', name='everything', deps=[':library', *everything]))
  files[Path('BUILD')] = _File([*root, 'exports_files(["README.md", "pyproject.toml"])\n'], public)
  return files


if __name__ == '__main__':
  for path, text in Contents().items():
    (ROOT / path).write_text(text, encoding='utf-8')
