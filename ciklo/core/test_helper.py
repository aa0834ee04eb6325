"""Finds the data files of unit tests."""

from ciklo.core.testing.paths import test_src_dir_path
