"""Sizes that are expressions. Making a `Symbol` needs the extra `symbolic`."""

from ciklo.core.ported.builders.symbols import STATIC_VALUES
from ciklo.core.ported.builders.symbols import TENSOR_VALUES
from ciklo.core.ported.builders.symbols import VALUE_TYPES
from ciklo.core.ported.builders.symbols import EvalExpr
from ciklo.core.ported.builders.symbols import IsExpr
from ciklo.core.ported.builders.symbols import IsSymbol
from ciklo.core.ported.builders.symbols import Symbol
from ciklo.core.ported.builders.symbols import SymbolToValueMap
from ciklo.core.ported.builders.symbols import ToStatic
from ciklo.core.ported.builders.symbols import ToTensor
