"""Turns conversations into ids by a model's chat template, and finds the answers among them."""

import bisect
from collections.abc import Sequence
import contextlib
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ciklo.core.base import errors
from ciklo.core.text import chat_rows
from ciklo.core.text import hub
from ciklo.core.text import hub_files
from ciklo.core.text import sandbox
from ciklo.core.text import string_ops

# Stands for a message's text. A template that changed the case of a text, or escaped it, would
# change this one.
_MARK = '\ufdd0Ab"<\ufdd1'
_SPACES = ' \n'
_SPEAKERS = ('system', 'developer', 'user', 'assistant')


class Encoded(NamedTuple):
  """A conversation as the model reads it."""

  ids: list[int]
  counted: np.ndarray  # For each id, whether it is to be learned.
  prompt: int  # The number of ids ahead of the last answer.
  remarks: set[str]  # Keys of `REMARKS`.


REMARKS = {
  'quoted': 'hold text that looks like a special token, which is read as text',
  'omitted': 'have a message that the chat template changes or leaves out',
  'seam': 'have a prompt that ends in other tokens when its answer follows, which then count',
}


class Frame(NamedTuple):
  """What surrounds a user's text in a prompt: ids up to a special token, then text."""

  first: list[int]
  head: str
  tail: str
  last: list[int]
  trims: tuple[bool, bool]  # Whether white space goes from the start, and from the end.

  def InGraph(self, tokenizer: hub.HubTokenizer, texts: tf.Tensor) -> tf.RaggedTensor:
    """Maps texts [batch] to the ids of their prompts."""
    for trims, pattern in zip(self.trims, ('^[{}]+', '[{}]+$'), strict=True):
      if trims:
        texts = tf.strings.regex_replace(texts, pattern.format(string_ops.SPACE), '')
    first, last = (
      tf.RaggedTensor.from_tensor(tf.tile(tf.constant([x], tf.int32), [tf.size(texts), 1]))
      for x in (self.first, self.last)
    )
    own = tokenizer.EncodeInGraph(self.head + texts + self.tail, as_text=True)
    return tf.concat([first, own, last], 1)


class Plain(contextlib.AbstractContextManager['Plain']):
  """A prompt, its answer and the end, with nothing between them."""

  def __init__(self, tokenizer: hub.HubTokenizer, why: str) -> None:
    self._tokenizer, self._why = tokenizer, why
    self._end = tokenizer.special_ids.get(
      tokenizer.settings.tokens.get('eos_token', ''), tokenizer.eos_id
    )

  def __exit__(self, *_: Any) -> None:
    pass

  def Encode(self, conversation: chat_rows.Conversation) -> Encoded:
    """Returns the ids. Without an answer, they are those of the prompt."""
    if not conversation.of_texts or conversation.messages[0]['role'] == 'system':
      raise errors.UserError(f'messages and input.system need a chat template, and {self._why}.')
    own, texts = self._tokenizer, [x['content'] for x in conversation.messages]
    prompt, ids = (own.start_ids + x for x in own.EncodeAsText([texts[0], ''.join(texts)]))
    if not prompt:
      raise errors.UserError('the prompt is empty, and the model has no start token.')
    start, ids = _Shared(prompt, ids), ids + [self._end] * (len(texts) - 1)
    found = {'quoted': own.special_pattern.search(''.join(texts)), 'seam': start < len(prompt)}
    return Encoded(ids, np.arange(len(ids)) >= start, start, {x for x in found if found[x]})

  def EndIds(self) -> list[int]:
    """Returns the ids that end an answer."""
    return [self._end]

  def Frame(self, system: str) -> Frame:
    """Returns what surrounds a user's text. There is no `system` message here."""
    return Frame(self._tokenizer.start_ids, '', '', [], (False, False))


class Template(contextlib.AbstractContextManager['Template']):
  """A chat template. It holds a process while it is open."""

  def __init__(
    self, tokenizer: hub.HubTokenizer, source: str, origin: str, variables: dict[str, Any]
  ) -> None:
    hub_files.Import('jinja2')
    self._tokenizer, self._origin, self._process = tokenizer, origin, sandbox.Process(source)
    self._variables = {'tools': None, 'documents': None, **tokenizer.settings.tokens, **variables}
    self._special_ids = set(tokenizer.special_ids.values())

  def __exit__(self, *_: Any) -> None:
    self._process.__exit__()

  def Encode(self, conversation: chat_rows.Conversation) -> Encoded:
    """Returns the ids. If the last message is no answer, they end with the prompt for one.

    An answer lies between the text of the messages before it, with the prompt for an answer, and
    that of the messages up to it. So a template need not mark it.
    """
    own = self._Quoted(conversation)
    remarks = {'quoted'} if own != conversation else set()
    messages, unanswered = own.messages, own.asked == len(own.messages)
    whole = self._Render(own, messages, unanswered)
    if any(x.get('content', '').strip() not in whole for x in messages if x['role'] in _SPEAKERS):
      remarks.add('omitted')
    edges = []
    for turn in own.turns:
      before = self._Render(own, messages[:turn], True)
      upto = whole if turn == len(messages) - 1 else self._Render(own, messages[: turn + 1])
      if upto.startswith(before) and whole.startswith(upto):
        edges += [len(before), len(upto)]
      else:
        edges += self._Search(own, turn, whole)
        remarks |= {'seam'} if turn == own.asked else set()
    ids, places, exact = self._Places(whole, edges)
    if not ids:
      raise errors.UserError(f'{self._origin} gives no text.')
    counted = np.zeros(len(ids), bool)
    for start, end in zip(places[::2], places[1::2], strict=True):
      counted[start:end] = True
    remarks |= set() if all(exact[::2]) else {'seam'}
    return Encoded(ids, counted, len(ids) if unanswered else places[-2], remarks)

  def EndIds(self) -> list[int]:
    """Returns the special token that ends an answer, if there is one."""
    probe = chat_rows.Chat({'prompt': 'a'})
    found = self._tokenizer.special_pattern.search(self._Closing(probe, 1))
    return [self._tokenizer.special_ids[found[0]]] if found else []

  def Frame(self, system: str) -> Frame:
    """Returns what surrounds a user's text."""

    def Prompt(text: str) -> str:
      probe = self._Quoted(chat_rows.Chat({'prompt': text}).Framed(system))
      return self._Render(probe, probe.messages, True)

    own, spaced = self._tokenizer, Prompt(f'{_SPACES}{_MARK}{_SPACES}')
    head, _, tail = Prompt(_MARK).partition(_MARK)
    forms = {
      f'{head}{_SPACES * (not a)}{_MARK}{_SPACES * (not b)}{tail}': (a, b)
      for a in (False, True)
      for b in (False, True)
    }
    if _MARK in tail or spaced not in forms:
      raise errors.UserError(f"{self._origin} does more to a user's text than to trim it.")
    start = max((x.end() for x in own.special_pattern.finditer(head)), default=0)
    end = next((x.start() for x in own.special_pattern.finditer(tail)), len(tail))
    first, last = own.EncodeQuoted(head[:start]), own.EncodeQuoted(tail[end:])
    return Frame(first, own.Unquote(head[start:]), own.Unquote(tail[:end]), last, forms[spaced])

  def _Search(self, own: chat_rows.Conversation, turn: int, whole: str) -> list[int]:
    """Finds an answer where a template writes earlier messages anew as later ones come."""
    marked = [_Marked() if i == turn else x for i, x in enumerate(own.messages)]
    head, found, tail = self._Render(own, marked, own.asked == len(marked)).partition(_MARK)
    if not found:
      raise errors.UserError(f"{self._origin} leaves out the assistant's text.")
    start = _Shared(head, whole)
    end = len(whole) - _Shared(tail[::-1], whole[start:][::-1])
    return [start, end + _Shared(self._Closing(own, turn), whole[end:])]

  def _Closing(self, own: chat_rows.Conversation, turn: int) -> str:
    """Returns what follows the text of an answer that is the last message."""
    return self._Render(own, [*own.messages[:turn], _Marked()]).partition(_MARK)[2]

  def _Places(self, text: str, edges: list[int]) -> tuple[list[int], list[int], list[bool]]:
    """Returns the ids, how many lie ahead of each edge, and whether a token begins at it."""
    own = self._tokenizer
    ids = own.EncodeQuoted(text)
    # Tokens do not reach past a special one, so only the text since the last is encoded again.
    marks = [0, *(x.start() for x in own.special_pattern.finditer(text))]
    firsts = [0, *(i for i, x in enumerate(ids) if x in self._special_ids)]
    if len(marks) != len(firsts):
      marks = firsts = [0]
    places, exact = [], []
    for edge in edges:
      at = bisect.bisect_right(marks, edge) - 1
      part = ids[firsts[at] :] if edge == len(text) else own.EncodeQuoted(text[marks[at] : edge])
      shared = _Shared(part, ids[firsts[at] : firsts[at] + len(part)])
      places.append(firsts[at] + shared)
      exact.append(shared == len(part))
    return ids, places, exact

  def _Quoted(self, conversation: chat_rows.Conversation) -> chat_rows.Conversation:
    def Quote(x: Any) -> Any:
      if isinstance(x, dict):
        return {Quote(key): Quote(value) for key, value in x.items()}
      if isinstance(x, list):
        return list(map(Quote, x))
      return self._tokenizer.Quote(x) if isinstance(x, str) else x

    return conversation._replace(
      messages=Quote(conversation.messages), variables=Quote(conversation.variables)
    )

  def _Render(self, own: chat_rows.Conversation, messages: list[Any], prompts: bool = False) -> str:
    given = {'messages': messages, 'add_generation_prompt': prompts}
    try:
      return self._process.Render(self._variables | own.variables | given)
    except sandbox.Error as error:
      problem, line = error.args
      where = f'{self._origin}, line {line}' if line else self._origin
      raise errors.UserError(f'{where}: {problem.rstrip(".")}.') from None


def _Marked() -> chat_rows.Message:
  return {'role': 'assistant', 'content': _MARK}


def _Shared(a: Sequence[Any], b: Sequence[Any]) -> int:
  """Returns the length of the start that two sequences have in common."""
  if a == b[: len(a)]:
    return len(a)
  return next((i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), len(b))
