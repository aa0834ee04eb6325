"""Renders a chat template in Jinja's sandbox, within a process of its own.

That sandbox keeps a template from Python's objects, but not from using all time or memory. Limits
on a process do. The process runs this file, which therefore imports nothing of the package.
"""

import contextlib
import datetime
import json
import resource
import signal
import subprocess
import sys
import traceback
from typing import Any, NoReturn

MAX_SECONDS, MAX_BYTES, MAX_CHARACTERS = 5.0, 1 << 30, 1 << 24
# A template that asks for the date gets this one, so that a run's ids do not change with the day.
TODAY = datetime.datetime(2024, 7, 26)


class Error(Exception):
  """Has what went wrong, and the template's line or None."""


class Process(contextlib.AbstractContextManager['Process']):
  """A running template."""

  def __init__(self, source: str) -> None:
    self._start = {'source': source, 'seconds': MAX_SECONDS}
    self._child: Any = None

  def Render(self, variables: dict[str, Any]) -> str:
    """Returns the text, or raises `Error`."""
    if not self._child:
      pipe = subprocess.PIPE
      # In a session of its own, it is spared the Ctrl-C that asks the job to stop.
      self._child = subprocess.Popen(
        [sys.executable, __file__], stdin=pipe, stdout=pipe, start_new_session=True
      )
      self._Ask(self._start)
    return self._Ask(variables)

  def __exit__(self, *_: Any) -> None:
    if self._child:
      self._child.kill()
      self._child.communicate()

  def _Ask(self, request: dict[str, Any]) -> str:
    with contextlib.suppress(BrokenPipeError):  # Its status tells why.
      self._child.stdin.write(json.dumps(request).encode() + b'\n')
      self._child.stdin.flush()
    if not (line := self._child.stdout.readline()).endswith(b'\n'):
      if (status := self._child.wait()) == -signal.SIGPROF:
        raise Error(f'it takes more than {MAX_SECONDS:g} seconds', None)
      raise Error(f'its process ended with the status {status}', None)
    answer = json.loads(line)
    if not isinstance(answer, str):
      raise Error(*answer)
    return answer


def _Compile(source: str) -> Any:
  """Returns the template, with the settings and names that `transformers` gives it."""
  import jinja2.ext
  import jinja2.sandbox

  class Generation(jinja2.ext.Extension):
    """Renders what `{% generation %}` encloses. The answers are found without it."""

    tags = {'generation'}  # noqa: RUF012

    def parse(self, parser: Any) -> Any:
      next(parser.stream)
      return jinja2.nodes.Scope(parser.parse_statements(('name:endgeneration',), drop_needle=True))

  def Refuse(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)

  def ToJson(value: Any, ensure_ascii: bool = False, indent: Any = None, **options: Any) -> str:
    known = {x: options[x] for x in ('separators', 'sort_keys') if x in options}
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, **known)

  jinja = jinja2.sandbox.ImmutableSandboxedEnvironment(
    trim_blocks=True, lstrip_blocks=True, extensions=[Generation, jinja2.ext.loopcontrols]
  )
  jinja.filters['tojson'] = ToJson
  jinja.globals.update(raise_exception=Refuse, strftime_now=lambda form: TODAY.strftime(form))
  del jinja.filters['random'], jinja.globals['lipsum']  # A run has to repeat.
  return jinja.from_string(source)


def _Serve() -> None:
  """Answers each line of JSON with one: a text, or a problem and its line."""
  with contextlib.suppress(ValueError, OSError):  # macOS has no such limit.
    resource.setrlimit(resource.RLIMIT_AS, (MAX_BYTES, MAX_BYTES))
  template, seconds = None, MAX_SECONDS
  for line in sys.stdin.buffer:
    answer: Any = ''
    try:
      request = json.loads(line)
      signal.setitimer(signal.ITIMER_PROF, seconds)  # It counts work, so a busy machine is no harm.
      if template is None:
        template, seconds = _Compile(request['source']), request['seconds']
      elif len(answer := template.render(request)) > MAX_CHARACTERS:
        answer = [f'it gives more than {MAX_CHARACTERS:,} characters', None]
      else:
        answer.encode()  # Refuses half of a surrogate pair.
    except MemoryError:
      answer = [f'it needs more than {MAX_BYTES >> 20:,} MiB', None]
    except Exception as error:  # A template can cause any.
      frames = traceback.extract_tb(error.__traceback__)
      own = [x.lineno for x in frames if x.filename == '<template>']
      problem = getattr(error, 'message', None) or str(error) or type(error).__name__
      answer = [str(problem)[:300], getattr(error, 'lineno', own[-1] if own else None)]
    print(json.dumps(answer), flush=True)


if __name__ == '__main__':
  _Serve()
