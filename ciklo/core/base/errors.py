"""Errors that end a command with one message instead of a traceback."""

from collections.abc import Iterable
import difflib


class CikloError(Exception):
  """A failure that its message explains in full."""

  status = 1


class UserError(CikloError, ValueError):
  """A mistake in the user's flags, params or data."""

  status = 2


class UnknownName(UserError, AttributeError):
  """A mistake for which Lingvo raises AttributeError, as users' tests may expect."""


class Refused(UserError, AssertionError):
  """A mistake for which Lingvo raises AssertionError."""


class NameTaken(UnknownName, Refused):
  """A layer was given two parts of one name."""


class Interrupted(CikloError):
  """The job stopped on request before its work was done; running it again continues."""

  status = 75


def Suggest(name: str, known: Iterable[str], prefix: str = '') -> str:
  """Returns " Did you mean 'x'?" for the nearest of `known`, or '' if none is near."""
  by_lower = {candidate.lower(): candidate for candidate in known}
  nearest = difflib.get_close_matches(name.lower(), by_lower, n=1)
  return f" Did you mean '{prefix}{by_lower[nearest[0]]}'?" if nearest else ''


def Excerpt(text: str, limit: int = 60) -> str:
  """Quotes `text` on one short line."""
  return repr(text if len(text) <= limit else text[:limit] + '...')
