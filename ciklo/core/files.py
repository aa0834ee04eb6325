"""Reads users' files and publishes Ciklo's own, on any file system that `tf.io.gfile` reaches."""

from ciklo.core.base.files import TEMPORARY_MARK
from ciklo.core.base.files import ClearTemporaries
from ciklo.core.base.files import DecodeText
from ciklo.core.base.files import EncodingOf
from ciklo.core.base.files import IsAmong
from ciklo.core.base.files import IsFolder
from ciklo.core.base.files import IsHidden
from ciklo.core.base.files import IsLocal
from ciklo.core.base.files import IsStream
from ciklo.core.base.files import List
from ciklo.core.base.files import ListDeep
from ciklo.core.base.files import Names
from ciklo.core.base.files import Open
from ciklo.core.base.files import Printable
from ciklo.core.base.files import Publish
from ciklo.core.base.files import Publishing
from ciklo.core.base.files import ReadBytes
from ciklo.core.base.files import ReadIfPresent
from ciklo.core.base.files import ReadText
from ciklo.core.base.files import RefuseBinary
from ciklo.core.base.files import Remove
from ciklo.core.base.files import Stamp
