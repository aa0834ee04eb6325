"""Installs each peer in an environment of its own, once."""

import pathlib
import shutil
import subprocess
import sys

PACKAGES = {
  'keras': ['keras==3.16.0', 'tensorflow==2.22.0', 'jax==0.10.2'],
  'torch': ['torch==2.13.0', 'transformers==5.27.1', 'peft==0.22.0', 'trl==1.20.0'],
  'conformer': ['torch==2.13.0', 'torchaudio==2.11.1', 'numpy'],
}
RELEASE = 'f470017'


def Release(folder: str) -> pathlib.Path:
  """Returns a folder with the package as it was released, beside today's benchmarks."""
  home, own = pathlib.Path(folder, RELEASE).absolute(), pathlib.Path(__file__).absolute().parents[1]
  if not home.exists():
    packed = subprocess.check_output(['git', 'archive', RELEASE, 'ciklo'], cwd=own.parent)
    home.mkdir(parents=True)
    subprocess.run(['tar', '-x', '-C', home], input=packed, check=True)
  shutil.copytree(own, home / own.name, dirs_exist_ok=True)
  return home


def Python(folder: str, peer: str) -> str:
  """Returns the Python of 'lingvo' or one of `PACKAGES` under `folder`."""
  home = pathlib.Path(folder, peer).absolute()
  python = home / ('python' if peer == 'lingvo' else 'bin/python')
  done, wanted = home / 'installed', ' '.join(PACKAGES.get(peer, []))
  if not done.exists() or done.read_text() != wanted:
    print(f'Installing {peer} in {home}', file=sys.stderr, flush=True)
    if peer == 'lingvo':
      commands = [[pathlib.Path(__file__).with_name('install_lingvo'), home]]
    else:
      commands = [
        [sys.executable, '-m', 'venv', home],
        [python, '-m', 'pip', 'install', '-q', *PACKAGES[peer]],
      ]
    for command in commands:
      subprocess.run(command, check=True, stdout=sys.stderr)
    done.write_text(wanted)
  return str(python)
