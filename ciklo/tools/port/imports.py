"""Rewrites a Python file's imports of Lingvo, and changes no other byte."""

import ast
import io
import re
import tokenize
import warnings

from ciklo.core.base import errors


def Parse(data: bytes, path: str) -> ast.Module:
  """Returns the syntax tree of a file, which is never run."""
  try:
    with warnings.catch_warnings():
      warnings.simplefilter('ignore')  # Of invalid escapes, which are not this tool's business.
      return ast.parse(data, path)
  except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
    cause = getattr(error, 'msg', None) or str(error) or 'too deeply nested'
    hint = ' Save it as UTF-8.' * (b'\0' in data or 'decode' in cause or 'utf-8' in cause.lower())
    line = getattr(error, 'lineno', None) or 1
    raise errors.UserError(f'{path}:{line}: Python cannot read this ({cause}).{hint}') from None


def Rewrite(data: bytes, tree: ast.Module, tasks: str = '') -> bytes:
  """Returns the file with `ciklo` for `lingvo`, in imports and where `import lingvo.x` is used.

  `lingvo.tasks` becomes the package `tasks`. Without one it stays, as Ciklo's tasks are others.
  """
  # Lines and UTF-8 columns, from which the next `lingvo` is meant, and whether `.tasks` follows.
  edits: dict[tuple[int, int], bool] = {}
  bound = False
  for node in ast.walk(tree):
    if isinstance(node, ast.ImportFrom) and not node.level and IsLingvo(node.module):
      if not (node.module == 'lingvo' and any(x.name == 'tasks' for x in node.names)):
        edits[node.lineno, node.col_offset] = IsTask(node.module)
    elif isinstance(node, ast.Import):
      own = [alias for alias in node.names if IsLingvo(alias.name)]
      edits |= {(alias.lineno, alias.col_offset): IsTask(alias.name) for alias in own}
      bound |= any(not alias.asname for alias in own)
  for node in ast.walk(tree) if bound else ():
    name = node.value if isinstance(node, ast.Attribute) else node
    if isinstance(name, ast.Name) and name.id == 'lingvo':
      edits.setdefault((name.lineno, name.col_offset), getattr(node, 'attr', '') == 'tasks')
  if not edits:
    return data
  encoding, _ = tokenize.detect_encoding(io.BytesIO(data).readline)
  text = data.decode(encoding).encode()
  starts = [0, *(match.end() for match in re.finditer(rb'\r\n|\r|\n', text))]
  for (line, column), is_task in sorted(edits.items(), reverse=True):
    old, new = (rb'lingvo\s*\.\s*tasks', tasks) if is_task else (b'lingvo', 'ciklo')
    at = starts[line - 1] + column
    text = text[:at] + re.sub(old, new.encode(), text[at:], count=1) if new else text
  return text.decode().encode(encoding)


def IsTask(module: str | None) -> bool:
  """Whether a module is in one of Lingvo's task folders."""
  return f'{module}.'.startswith('lingvo.tasks.')


def IsLingvo(module: str | None) -> bool:
  """Whether a module is Lingvo's."""
  return (module or '').partition('.')[0] == 'lingvo'
