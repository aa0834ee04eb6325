"""Runs the cases of `tests/ported/twins` in Lingvo, and keeps its answers in `tests/vectors/twins`.

python -m dev.record_twins DIR/python [MODULE...]    after `benchmarks/peers/install_lingvo DIR`
"""

import os
import pathlib
import re
import subprocess
import sys
import tempfile

from dev import build_files

_RECORD = """
import importlib, json, sys, traceback
from tests.support import twins
twins.tf.flags.FLAGS.mark_as_parsed()
folder, failed = sys.argv[1], False
for module in sys.argv[2:]:
  importlib.import_module(f'tests.ported.twins.{module}')
  lines = []
  for name, case in twins.CASES[module].items():
    try:
      lines.append(f'"{name}":' + json.dumps(twins.Run(case), separators=',:'))
    except Exception:
      failed = True
      print(f'{module}.{name} fails in Lingvo:', traceback.format_exc()[-1500:])
  open(f'{folder}/{module}.json', 'w').write('{\\n' + ',\\n'.join(lines) + '\\n}\\n')
sys.exit(failed)
"""


def Main(python: str, *modules: str) -> None:
  root = build_files.ROOT
  cases = sorted((root / 'tests/ported/twins').glob('*.py'))
  with tempfile.TemporaryDirectory() as folder:
    for path in [*cases, root / 'tests/support/twins.py']:
      copy = pathlib.Path(folder, path.relative_to(root))
      copy.parent.mkdir(parents=True, exist_ok=True)
      copy.write_text(re.sub(r'(?m)^(from|import) ciklo', r'\1 lingvo', path.read_text()))
      for package in ('tests', copy.parent):
        pathlib.Path(folder, package, '__init__.py').touch()
    names = modules or [path.stem for path in cases]
    done = subprocess.run(
      [python, '-c', _RECORD, str(root / 'tests/vectors/twins'), *names],
      cwd=folder,
      env=os.environ | {'PYTHONPATH': folder},
      stderr=subprocess.PIPE,
    )
  if done.returncode:
    sys.exit(done.stderr.decode()[-1500:])


if __name__ == '__main__':
  Main(*sys.argv[1:])
