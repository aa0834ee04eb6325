import pathlib
import re

import pytest

from ciklo.tools.port import gaps
from ciklo.tools.port import imports
from tests.support import runs

PORTED = pathlib.Path(__file__).parents[1] / 'ported'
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
LACKING = """from lingvo.core import base_model, layers, egdd, py_utils, gshard_builder
from lingvo.tasks.mt import model
class Task(base_model.BaseTask):
  @classmethod
  def Params(cls):
    p = super().Params()
    p.Define('mine', 0, '')
    p.train.Define('also_mine', 0, '')
    return p
  def Step(self):
    py_utils.GetShape(x, dims=2)
    return py_utils.Matmul(py_utils.GenerateSeedFromId, py_utils.Hasshape)
def Make(layers):
  p = Task.Params().Set(mine=layers.Anything, mien=1)
  tp = p.train
  tp.learning_rate, tp.optimizer = 1, unknown()
  tp.Set(start_up_delay_steps=0, also_mine=1, pruning_hparams_dict=None)
  tp.enqueue_max_steps = 5
  return gshard_builder.UniTransformer.Params()
"""
# A checkout's task folders, of which `a` imports `b`.
CHECKOUT = {
  'LICENSE': 'Terms.\n',
  'lingvo/tasks/a/stripes.py': (PORTED / 'stripes.py').read_text().replace('ciklo', 'lingvo')
  + 'from lingvo.tasks.b import norms\n',
  'lingvo/tasks/a/stripes_test.py': '',
  'lingvo/tasks/a/words.txt': 'one\n',
  'lingvo/tasks/a/unused.py': 'from lingvo.core import egdd\n',
  'lingvo/tasks/b/norms.py': 'from lingvo.core import layers\n'
  'class Norm(layers.BatchNormLayer):\n  def Own(self): pass\n',
  'lingvo/tasks/c/other.py': '',
}
MINE = """from lingvo import model_registry
import lingvo.tasks.a.stripes
@model_registry.RegisterSingleTaskModel
class Good(lingvo.tasks.a.stripes.Stripes):
  pass
@model_registry.RegisterSingleTaskModel
class Bad(Good):
  def Task(self):
    return super().Task().Set(dtype=undefined)
"""
HEIR = """from lingvo.tasks.b import norms
class Heir(norms.Norm):
  def _GetDefaultPaddings(self, inputs): pass
  def PostTrainingStepUpdate(self): pass
  def FProp(self, theta, x):
    self.Own(), self.anything, self.params, self.cluster.do_eval
    return self._MaybeExpandPaddings(x), self.cluster.in_disguise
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
    (1, 'egdd. Derive the rule'),
    (2, '--lingvo=CHECKOUT'),
    (11, 'GetShape has no argument dims.'),
    (12, 'for other numbers'),
    (12, "Did you mean 'HasShape'"),
    (14, "'mine'"),
    (18, 'enqueue_max_steps is refused'),
    (19, 'UniTransformer cannot be built'),
  ]
  assert len(found) == len(wanted), found
  for (line, message), (wanted_line, part) in zip(found, wanted, strict=True):
    assert line == wanted_line and part in message, message


def test_the_ported_files_lack_nothing_and_port_back_to_themselves():
  for path in (
    PORTED / f'{x}.py' for x in ('speller', 'stripes', 'tagger', 'waves', 'methods_test')
  ):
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


def test_lingvos_tasks_never_become_ciklos():
  before = b'import lingvo.tasks.mt.model, lingvo.core.layers\nfrom lingvo.tasks import lm\n'
  before += b'lingvo.tasks.mt.model.X, lingvo.core.layers.Y\n'
  kept = before.replace(b'lingvo.core', b'ciklo.core')
  assert Rewritten(before) == kept
  moved = imports.Rewrite(before, imports.Parse(before, 'x.py'), 'own')
  assert moved == kept.replace(b'lingvo.tasks', b'own')


@pytest.fixture
def project(cli):
  for name, text in {
    **{f'checkout/{k}': x for k, x in CHECKOUT.items()},
    'p/mine.py': MINE,
  }.items():
    (cli.folder / name).parent.mkdir(parents=True, exist_ok=True)
    (cli.folder / name).write_text(text)
  return cli.folder / 'p'


def test_imported_task_folders_are_copied_once_and_each_experiment_is_tried(cli, project):
  flags = 'port', 'p', '--lingvo=checkout', '--check'
  runs.AssertOneMessage(cli.Tool(*flags, status=2), 'needs --write')
  assert [x.name for x in project.iterdir()] == ['mine.py']
  output = cli.Tool(*flags, '--write', status=2)
  assert 'mine.Good takes a step' in output and 'mine.Bad fails at mine.py:9: NameError' in output
  assert 'none of your files imports them: p/lingvo_tasks/a/unused.py' in output
  copies = (x for x in (project / 'lingvo_tasks').rglob('*') if x.is_file() and x.suffix != '.pyc')
  assert {x.name for x in copies} == {'LICENSE', 'stripes.py', 'words.txt', 'unused.py', 'norms.py'}
  (edited := project / 'lingvo_tasks/a/words.txt').write_text('two\n')
  assert 'Copied' not in cli.Tool('port', 'p', '--lingvo=checkout', '--write')
  assert edited.read_text() == 'two\n'


def test_members_and_hooks_are_followed_through_the_task_folders(cli, project):
  (project / 'heir.py').write_text(HEIR)
  output = cli.Tool('port', 'p/heir.py', '--lingvo=checkout', status=2)
  found = re.findall(r'^p/heir.py:(\d): (.*?)\.', output, re.M)
  assert found == [
    ('3', 'a job does not call _GetDefaultPaddings'),
    ('4', 'a job does not call PostTrainingStepUpdate'),
    ('7', "Ciklo's BatchNormLayer has no _MaybeExpandPaddings"),
    ('7', 'a cluster has no in_disguise'),
  ]
