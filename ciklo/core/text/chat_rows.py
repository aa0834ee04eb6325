"""Reads the rows of conversations and of preferences, in the forms that `trl` takes."""

from collections.abc import Mapping, Sequence
import itertools
import json
from typing import Any, NamedTuple

from ciklo.core.base import errors

ROLES = ('system', 'developer', 'user', 'assistant', 'tool', 'ipython')
MAX_MESSAGES, MAX_DEPTH = 1000, 64
PLACE = '{prompt}'
Message = dict[str, Any]


class Conversation(NamedTuple):
  """Messages, of which the assistant's after the first `given` are to be learned."""

  messages: list[Message]
  given: int
  variables: dict[str, Any]  # For the template.
  references: list[str]  # The texts that are right for the last answer.
  of_texts: bool = False  # Whether the row had texts, and no messages.

  @property
  def turns(self) -> list[int]:
    """The numbers of the messages to learn."""
    numbers = range(self.given, len(self.messages))
    return [i for i in numbers if self.messages[i]['role'] == 'assistant']

  @property
  def asked(self) -> int:
    """The number of messages ahead of the last answer; all, if they do not end with one."""
    return len(self.messages) - (len(self.messages) - 1 in self.turns)

  @property
  def prompt(self) -> str:
    """What the user said last."""
    return next((x.get('content', '') for x in self.messages[::-1] if x['role'] == 'user'), '')

  def Framed(self, system: str, user_format: str = PLACE) -> 'Conversation':
    """Puts each text of the user into a format, and a system message first unless there is one."""
    messages = [
      x | {'content': user_format.replace(PLACE, x['content'])} if x['role'] == 'user' else x
      for x in self.messages
    ]
    first = [{'role': 'system', 'content': system}] * bool(
      system and messages[0]['role'] != 'system'
    )
    return self._replace(messages=first + messages, given=self.given + len(first))


def Chat(row: Mapping[str, Any]) -> Conversation:
  """Takes `messages`, or `prompt` and perhaps `completion`. Errors do not say where the row is."""
  if row.get('messages') is not None:
    return _Conversation(row, _Messages(row['messages'], 'messages'), 0)
  if row.get('prompt') is None:
    raise _Missing(row, "'messages', or 'prompt' and 'completion'")
  return _Answered(row, row['prompt'], row.get('completion'), 'completion')


def Preference(row: Mapping[str, Any]) -> list[Conversation]:
  """Takes `prompt`, `chosen` and `rejected`. Two whole conversations need no `prompt`."""
  prompt, names = row.get('prompt'), ('chosen', 'rejected')
  answers: list[Any] = [row.get(name) for name in names]
  if not isinstance(prompt, list) and all(isinstance(x, list) for x in answers):
    a, b = map(_Messages, answers, names)
    if a[0]['role'] != 'assistant':
      shared = itertools.takewhile(lambda x: x[0] == x[1], zip(a[:-1], b[:-1], strict=False))
      if not (prompt := [x for x, _ in shared]):
        raise errors.UserError("'chosen' and 'rejected' have to start with the same prompt.")
      answers = [a[len(prompt) :], b[len(prompt) :]]
  if prompt is None or None in answers:
    raise _Missing(row, "'prompt', 'chosen' and 'rejected'")
  pair = [_Answered(row, prompt, x, name) for x, name in zip(answers, names, strict=True)]
  for one, name in zip(pair, names, strict=True):
    if not one.turns or len(one.references) > 1:
      raise errors.UserError(f"{name!r} has to be one text, or have a message of the 'assistant'.")
  return pair


def Picked(row: Any, columns: Sequence[Any], names: Sequence[str]) -> dict[str, Any]:
  """Returns the values at `columns`, keys or paths such as `a.b`, under `names`."""
  result = {}
  for column, name in zip(columns, names, strict=True):
    node = row
    for key in [column] if column in row else str(column).split('.'):
      if not isinstance(node, dict) or key not in node:
        raise _Missing(row, repr(column))
      node = node[key]
    result[name] = node
  return result


def CheckDepth(value: Any, depth: int = 0) -> None:
  """Refuses a row that is nested too deeply."""
  if depth > MAX_DEPTH:
    raise errors.UserError(f'the row is nested more than {MAX_DEPTH} deep.')
  for x in value.values() if isinstance(value, dict) else value:
    if isinstance(x, (dict, list)):
      CheckDepth(x, depth + 1)


def _Answered(row: Mapping[str, Any], prompt: Any, answer: Any, name: str) -> Conversation:
  texts = [answer] if isinstance(answer, str) else None
  if isinstance(answer, list) and all(isinstance(x, str) for x in answer):
    texts = answer
  if texts is not None or answer is None:
    ending = [{'role': 'assistant', 'content': x} for x in (texts or [])[:1]]
  else:
    ending = _Messages(answer, name)
  is_text = isinstance(prompt, str)
  start = [{'role': 'user', 'content': prompt}] if is_text else _Messages(prompt, 'prompt')
  found = _Conversation(row, start + ending, len(start))
  return found._replace(
    references=texts or found.references, of_texts=is_text and (bool(texts) or not ending)
  )


def _Conversation(row: Mapping[str, Any], messages: list[Message], given: int) -> Conversation:
  variables, tools = row.get('chat_template_kwargs') or {}, row.get('tools')
  if isinstance(tools, str):
    try:
      CheckDepth([tools := json.loads(tools or '[]')])
    except (ValueError, RecursionError):
      raise errors.UserError("'tools' has to be a list, or the JSON of one.") from None
  if not isinstance(variables, dict):
    raise errors.UserError("'chat_template_kwargs' has to be an object.")
  if messages[0]['role'] == 'assistant' and not given:
    given = 1  # A greeting answers nothing, and no template is made to prompt for it.
  found = Conversation(messages, given, {'tools': tools} | variables if tools else variables, [])
  return found._replace(references=[x.get('content', '') for x in messages[found.asked :]])


def _Messages(value: Any, name: str) -> list[Message]:
  if not isinstance(value, list) or not value:
    kinds = 'a list of messages' if name == 'messages' else 'a text or a list of messages'
    raise errors.UserError(f'{name!r} has to be {kinds}, not {_Shown(value)}.')
  if len(value) > MAX_MESSAGES:
    raise errors.UserError(f'{name!r} has {len(value):,} messages; the limit is {MAX_MESSAGES:,}.')
  return [_Message(x, f'message {i} of {name!r}') for i, x in enumerate(value, 1)]


def _Message(value: Any, where: str) -> Message:
  if not isinstance(value, dict) or 'role' not in value:
    raise errors.UserError(f"{where} needs a 'role' and a 'content', and is {_Shown(value)}.")
  message = {key: x for key, x in value.items() if x is not None}
  role, content = value['role'], message.get('content')
  if role not in ROLES:
    raise errors.UserError(f'{where} has the role {_Shown(role)}, not one of {", ".join(ROLES)}.')
  if isinstance(content, list) and all(_IsTextPart(x) for x in content):
    message['content'] = ''.join(x['text'] for x in content)
  elif not isinstance(content, str) and not (
    content is None and role == 'assistant' and message.get('tool_calls')
  ):
    raise errors.UserError(f"{where} needs a text as its 'content', not {_Shown(content)}.")
  return message


def _IsTextPart(part: Any) -> bool:
  return isinstance(part, dict) and part.get('type') == 'text' and isinstance(part.get('text'), str)


def _Missing(row: Mapping[str, Any], wanted: str) -> errors.UserError:
  own = ', '.join(errors.Excerpt(str(x), 30) for x in list(row)[:20] if row[x] is not None)
  return errors.UserError(
    f'the row needs {wanted}, and has {own or "nothing"}. input.columns takes other names.'
  )


def _Shown(value: Any) -> str:
  text = json.dumps(value)
  return text if len(text) <= 60 else text[:57] + '...'
