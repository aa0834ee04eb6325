"""What the scopes of Lingvo's API keep for the thread that has entered them."""

from collections.abc import Iterator
import contextlib
import threading
from typing import Any


class ThreadLocalStack(threading.local):
  """Has a list, `stack`, for each thread."""

  def __init__(self) -> None:
    self.stack: list[Any] = []

  def Top(self, default: Any = None) -> Any:
    """Returns the last item, if there is one."""
    return self.stack[-1] if self.stack else default

  @contextlib.contextmanager
  def Pushed(self, item: Any) -> Iterator[Any]:
    """Within it, `item` is the last."""
    self.stack.append(item)
    try:
      yield item
    finally:
      self.stack.pop()


class ThreadLocalDict(threading.local):
  """Has a dict, `dict`, for each thread."""

  def __init__(self) -> None:
    self.dict: dict[Any, Any] = {}
