"""Builds the pure-Python `ciklo` wheel."""

import pathlib

import setuptools

_HAS_LIBTPU = 'sys_platform == "linux" and platform_machine == "x86_64" and python_version > "3.10"'
_JAX = '>=0.10.2,<0.11'  # It needs Python 3.11.

setuptools.setup(
  name='ciklo',
  version='0.1.0',
  description='A Lingvo-style graph-mode executor on TensorFlow.',
  long_description=pathlib.Path(__file__).with_name('README.md').read_text(encoding='utf-8'),
  long_description_content_type='text/markdown',
  packages=setuptools.find_packages(include=['ciklo', 'ciklo.*']),
  package_data={
    'ciklo': ['py.typed'],
    'ciklo.core.config': ['*.proto'],
    'ciklo.core.task': ['*.txt'],
    'ciklo.tools': ['templates/*.txt'],
  },
  python_requires='>=3.10',
  install_requires=[
    'absl-py>=2.0',
    'matplotlib>=3.8',
    'numpy>=1.26',
    'pillow>=11.2.1',  # Earlier ones miss a JPEG's orientation in XMP, which an export heeds.
    'protobuf>=7.36.1',  # SentencePiece 0.2.3 needs this, without saying so.
    'rouge-score>=0.1.2',
    'sacrebleu>=2.4',
    'scikit-learn>=1.4',
    'scipy>=1.11.1',
    'sentencepiece>=0.2.2',  # Earlier ones break ties otherwise than an export does.
    'tensorflow>=2.20,<2.23',
    'tensorflow-probability>=0.25',
    'tf-keras>=2.20.1,<2.23',  # TensorFlow Probability imports it, without saying so.
    'tqdm>=4.66',
    'typing-extensions>=4.12',
  ],
  extras_require={
    # Preflight calls into JAX's compiler client, so the pair is pinned.
    'preflight': [f'jax==0.10.2; {_HAS_LIBTPU}', f'libtpu==0.0.55; {_HAS_LIBTPU}'],
    'pjrt': [f'jax{_JAX}'],
    'tpu': [f'jax[tpu]{_JAX}'],
    'gpu': ['tensorflow[and-cuda]', f'jax[cuda12]{_JAX}; python_version > "3.10"'],
    # Before 0.20, tokenizers cannot read the merges that later versions write as pairs.
    'hub': ['huggingface-hub>=0.24', 'jinja2>=3.1.6', 'safetensors>=0.4', 'tokenizers>=0.20'],
    'audio': ['rapidfuzz>=3.9.7', 'soundfile>=0.13', 'soxr>=0.5'],
    'litert': ['ai-edge-litert>=2.4'],
    'parquet': ['pyarrow>=15'],
    'mesh': ['trimesh>=4.0'],
    'sweep': ['optuna>=5.0,<6'],
    'symbolic': ['sympy>=1.12'],
    'dev': [
      'hypothesis',
      'jiwer>=4',
      'mypy==2.5.*',
      'pdoc==16.*',  # dev/reference extends its templates.
      'pytest',
      'pytest-xdist',
      'ruff==0.17.*',
      'sympy>=1.12',
      'tensorboard',
    ],
  },
  entry_points={
    'console_scripts': ['ciklo = ciklo.tools.cli:Main', 'ciklo-trainer = ciklo.trainer:Main'],
  },
)
