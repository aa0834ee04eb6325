"""Runs one test file under Bazel."""

import os
import sys

import pytest

if __name__ == '__main__':
  os.environ.setdefault('MPLCONFIGDIR', os.environ['TEST_TMPDIR'])
  sys.exit(pytest.main(['-q', '-p', 'no:cacheprovider', *sys.argv[1:]]))
