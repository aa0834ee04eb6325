import pathlib

import pytest

from ciklo.tools.port import gaps
from ciklo.tools.port import imports
from tests.support import runs

BEFORE = '''"""From lingvo import é."""
import os, lingvo.compat as tf, lingvo_extras  # lingvo
import lingvo.core.layers
from .lingvo import x
def f():
\té = 'lingvo'; from \\
    lingvo.core import (py_utils,
      layers)
\treturn lingvo.core.layers.FCLayer, os.lingvo
'''
AFTER = BEFORE.replace('lingvo.co', 'ciklo.co')
LACKING = """from lingvo.core import base_model, layers, recurrent, py_utils
import lingvo.compat as tf
class Task(base_model.BaseTask):
  @classmethod
  def Params(cls):
    p = super().Params()
    p.Define('mine', 0, '')
    return p
  def PostTrainingStepUpdate(self):
    py_utils.GetShape(x, optimize_for_reshape=True)
    return py_utils.Matmul(tf.Defun, recurrent.Recurrent, py_utils.WeightInit.Category)
def Make(layers):
  p = Task.Params().Set(mine=layers.Anything, mien=1)
  tp = p.train
  tp.learning_rate, tp.optimizer = 1, unknown()
  tp.start_up_delay_steps = 0
def Dense():
  return layers.FCLayer.Params().Set(
    use_einsum=False)
"""


def Rewritten(data):
  return imports.Rewrite(data, imports.Parse(data, 'x.py'))


@pytest.mark.parametrize(
  'head, encoding', [('', 'utf-8'), ('', 'utf-8-sig'), ('# coding: latin-1\n', 'latin-1')]
)
@pytest.mark.parametrize('end', ['\n', '\r\n'])
def test_only_imports_change(head, encoding, end):
  before, after = ((head + x).replace('\n', end).encode(encoding) for x in (BEFORE, AFTER))
  assert Rewritten(before) == Rewritten(after) == after


def test_each_lacking_name_is_listed_with_its_line_and_a_way_out():
  found = gaps.Find(imports.Parse(LACKING.encode(), 'x.py'))
  wanted = [
    (1, 'recurrent. Loop with `py_utils.Scan`'),
    (9, 'UpdateState'),
    (10, 'optimize_for_reshape'),
    (11, 'WeightInit.Category'),
    (11, 'tf.matmul'),
    (11, 'tf.Defun'),
    (13, "'mine'"),
    (16, 'start_up_delay_steps. Leave it out'),
    (19, 'FCLayer has no field use_einsum'),
  ]
  assert len(found) == len(wanted), found
  for (line, message), (wanted_line, part) in zip(found, wanted, strict=True):
    assert line == wanted_line and part in message, message


def test_the_ported_files_lack_nothing_and_port_back_to_themselves():
  for path in (pathlib.Path(__file__).parents[1] / 'ported').glob('*.py'):
    lines = path.read_bytes().splitlines(True)
    original = b''.join(x.replace(b'ciklo', b'lingvo') if b'import ' in x else x for x in lines)
    assert Rewritten(original) == path.read_bytes()
    assert not gaps.Find(imports.Parse(original, path.name)), path


def test_the_command_writes_only_when_asked_and_goes_past_a_broken_file(cli):
  (good := cli.folder / 'good.py').write_text('from lingvo.core import layers\n')
  good.chmod(0o755)
  assert (
    '+from ciklo.core import layers' in cli.Tool('port', 'good.py') and 'lingvo' in good.read_text()
  )
  (cli.folder / 'broken.py').write_text('\nprint "x"\n')
  output = cli.Tool('port', '.', '--write', status=2)
  runs.AssertOneMessage(output, 'by hand')
  assert 'broken.py:2: Python cannot read' in output and good.stat().st_mode & 0o111
  assert good.read_text() == 'from ciklo.core import layers\n'
