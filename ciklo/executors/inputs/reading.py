"""The sessions in which an input's ops run, and the thread that reads ahead in them."""

from collections.abc import Callable, Iterator
import contextlib
import logging
import re
import threading
from typing import Any

import tensorflow as tf

from ciklo.core.base import errors
from ciklo.executors.base import graph_ops
from ciklo.executors.session import sessions

log = logging.getLogger('ciklo')

_FILE_ERRORS = (tf.errors.NotFoundError, tf.errors.DataLossError, tf.errors.PermissionDeniedError)
_CLOSING = threading.Lock()


class Thread(threading.Thread):
  """One whose read another thread can break off."""

  session: sessions.Session | None = None

  def Interrupt(self) -> None:
    """Makes its present run of an input's ops fail, and each later one."""
    with _CLOSING:
      if self.session:
        self.session.close()


@contextlib.contextmanager
def Opened(graph: tf.Graph, serial: bool) -> Iterator[sessions.Session]:
  """Yields a session. Nothing of it runs on after the block."""
  session = sessions.Open(graph, sessions.CpuConfig(serial=serial))
  try:
    yield session
  except _FILE_ERRORS as error:
    raise errors.UserError(f'cannot read the input: {graph_ops.Cause(error)}') from None
  except tf.errors.OpError as error:
    if raised_in_python := re.search(r'\bUserError: (.*)', error.message):
      raise errors.UserError(raised_in_python[1]) from None
    raise
  finally:
    with _CLOSING:
      session.close()
    # Its iterators and their threads call Python as they end, which is not safe once the
    # interpreter shuts down. `close` leaves them to the garbage collector.
    session.__del__()


def Run(session: sessions.Session, fetch: Callable[[], Any], step: int) -> Any:
  """Calls `fetch`, with the global step of the session's graph, if it has one, at `step`."""
  if isinstance(thread := threading.current_thread(), Thread):
    thread.session = session
  for variable in session.graph.get_collection(tf.compat.v1.GraphKeys.GLOBAL_STEP):
    session.run(variable.initializer, {variable.initializer.inputs[1]: step})
  return fetch()


def WarnOfStep(graph: tf.Graph, name: str) -> None:
  """Says so if the graph of an evaluation's input depends on the step."""
  if graph.get_collection(tf.compat.v1.GraphKeys.GLOBAL_STEP):
    log.warning("the input of '%s' reads the global step, which is 0 for it in evaluation.", name)
