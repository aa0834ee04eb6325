"""Finds the data files of unit tests."""

import glob
import os
import pathlib
import sys


def test_src_dir_path(relative_path: str) -> str:
  """Returns where a file is that Lingvo's tests name from the folder `lingvo`.

  That is the first place that has it: Bazel's copy of that folder, the working directory, or a
  folder above the calling file. If none does, it is in the working directory.
  """
  bazel = [f'{os.environ[x]}/__main__/lingvo' for x in ['TEST_SRCDIR'] if x in os.environ]
  roots: list[str | pathlib.Path] = [*bazel, os.getcwd(), f'{os.getcwd()}/lingvo']
  roots += pathlib.Path(sys._getframe(1).f_code.co_filename).resolve().parents
  paths = [os.path.join(root, relative_path) for root in roots]
  # A checkpoint's path is only the start of its files' names.
  found = (x for x in paths if os.path.exists(x) or glob.glob(glob.escape(x) + '[.-]*'))
  return next(found, os.path.abspath(relative_path))


test_src_dir_path.__test__ = False  # type: ignore[attr-defined]  # Keeps pytest from running it.
