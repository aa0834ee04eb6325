"""The manual's commands run, and its lists are those of the code."""

import importlib.util
import pkgutil
import re
import runpy
import shlex
import subprocess
import sys

import pytest

from ciklo import model_registry
from ciklo import trainer
from ciklo.tools import cli as tools
from dev import build_files
from tests.support import commands
from tests.support import runs

PAGES = [commands.ROOT / 'README.md', *sorted(commands.ROOT.glob('docs/*.md'))]


def Blocks(page, kind):
  found = re.findall(r'^```(\w*)\n(.*?)^```', (commands.ROOT / page).read_text(), re.S | re.M)
  return [text.replace('\\\n', '') for own, text in found if own == kind]


def Run(cli, page):
  """Runs a page's `sh` blocks, and returns what Ciklo's commands printed."""
  output = ''
  for line in ''.join(Blocks(page, 'sh')).splitlines():
    program, *args = shlex.split(line, comments=True)
    if module := {'ciklo': 'ciklo.tools.cli', 'ciklo-trainer': 'ciklo.trainer'}.get(program):
      output += cli.Launch(module, *args).Wait()
    else:
      line = re.sub('^python', shlex.quote(sys.executable), line)
      subprocess.run(line, shell=True, cwd=cli.folder, check=True)
  return output


def test_a_new_task_goes_all_the_way_to_its_answers(cli, monkeypatch, capsys):
  assert '"guess": 1' in Run(cli, 'README.md')
  assert runs.Scores(cli.folder / 'runs/spirals/decoder_dev')[2000]['accuracy'] > 0.95
  assert 'Answered 1 ' in Run(cli, 'docs/export.md')
  output = Run(cli, 'docs/inspecting.md')
  assert '"guess": 1' in output and 'The profile of steps 101 to 110' in output
  assert 'task.hidden_dim' in (cli.folder / 'report.html').read_text()
  monkeypatch.chdir(cli.folder)
  monkeypatch.syspath_prepend(cli.folder)
  for block in Blocks('docs/export.md', 'python'):
    (cli.folder / 'block.py').write_text(block)
    runpy.run_path('block.py')
    assert '[1' in capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.skipif(not importlib.util.find_spec('mlflow'), reason='needs mlflow-skinny')
def test_the_tracker_keeps_a_resumed_run_as_one_in_mlflow(cli):
  [block] = Blocks('docs/inspecting.md', 'python')
  (cli.folder / 'to_mlflow.py').write_text(block)
  for steps in (10, 20):
    cli.Train(f'train.max_steps : {steps}', '--tracker=to_mlflow.Tracker', '--loop_form=graph')
  [path] = cli.folder.glob('mlruns/*/*/metrics/eval_dev/loss')
  found = {int(step): float(x) for _, x, step in map(str.split, path.read_text().splitlines())}
  scores = runs.Scores(cli.logdir / 'eval_dev')
  assert found == pytest.approx({step: scores[step]['loss'] for step in (10, 20)})
  assert (path.parents[1] / 'train/tokens').exists()
  assert (path.parents[2] / 'params/task.width').read_text() == '8'


def test_a_task_file_of_lingvos_is_ported_trained_and_exported(cli):
  original = (commands.ROOT / 'tests/ported/stripes.py').read_text().replace('ciklo', 'lingvo')
  (cli.folder / 'stripes.py').write_text(original)
  assert 'serving_default: image -> label, probs' in Run(cli, 'docs/lingvo.md')
  assert runs.Scores(cli.folder / 'runs/stripes/decoder_dev')[300]['accuracy'] >= 0.95
  assert runs.Scores(cli.folder / 'runs/stripes/eval_dev')[300]['total_samples'] == 512


def test_every_other_command_has_real_flags_and_keys():
  lines = [line for page in PAGES for block in Blocks(page, '') for line in block.splitlines()]
  found = [shlex.split(x, comments=True) for x in lines if re.match('ciklo[ -][^[]*$', x)]
  assert len(found) > 15
  for program, *args in found:
    flags = dict(arg[2:].partition('=')[::2] for arg in args if arg.startswith('--'))
    if program == 'ciklo':
      tools._MakeParser().parse_args(args)
    else:
      assert all(name in trainer.FLAGS for name in flags), args
    if flags.get('model', '').count('.') > 1:
      model_registry.GetExperiment(flags['model'], flags.get('model_params_override', ''))


def test_every_link_leads_somewhere():
  for page in PAGES:
    for path, anchor in re.findall(r'\]\(([\w./-]*)#?([\w-]*)\)', page.read_text()):
      target = page.parent / path if path else page
      assert target.exists(), (page, path)
      titles = re.findall('^#+ (.*)', target.read_text(), re.M) if anchor else []
      assert anchor in ['', *(re.sub(r'[^\w -]', '', x).replace(' ', '-').lower() for x in titles)]


def test_the_files_and_functions_on_the_way_of_a_batch_exist():
  text = (commands.ROOT / 'docs/concepts.md').read_text()
  found = re.findall(r'`([\w/]+)\.py`(?:: `([\w.]+)`)?', text)
  assert len(found) > 10
  for path, name in found:
    assert pkgutil.resolve_name(f'ciklo.{path.replace("/", ".")}:{name}')


def test_the_tables_of_packages_are_in_the_order_of_the_imports():
  text = (commands.ROOT / 'docs/development.md').read_text()
  for folder, order in build_files.ORDER.items():
    table = text.partition(f'| `ciklo/{folder}/` |')[2].partition('\n\n')[0]
    assert re.findall(r'^\| `(\w+)`', table, re.M) == order
