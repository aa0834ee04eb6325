"""Installs each peer in an environment of its own, once."""

import pathlib
import subprocess
import sys

PACKAGES = {
  'keras': ['keras==3.16.0', 'tensorflow==2.22.0', 'jax==0.10.2'],
  'torch': ['torch==2.13.0', 'transformers==5.27.1', 'peft==0.22.0', 'trl==1.20.0'],
  'conformer': ['torch==2.13.0', 'torchaudio==2.11.1', 'numpy'],
}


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
