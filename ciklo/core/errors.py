"""Errors that end a command with one message instead of a traceback."""

from ciklo.core.base.errors import CikloError
from ciklo.core.base.errors import Excerpt
from ciklo.core.base.errors import Interrupted
from ciklo.core.base.errors import NameTaken
from ciklo.core.base.errors import Refused
from ciklo.core.base.errors import Suggest
from ciklo.core.base.errors import UnknownName
from ciklo.core.base.errors import UserError
