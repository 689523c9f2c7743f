"""The numbers by which the extension knows kinds of call, element types and operators."""

from unisono import _native

KIND = {name: number for number, name in enumerate(_native.KINDS)}
DATA_TYPE = {name: number for number, name in enumerate(_native.DATA_TYPES)}
OPERATOR = {name: number for number, name in enumerate(_native.OPERATORS)}

BYTES = DATA_TYPE["u8"]
SUM = OPERATOR["sum"]
BARRIER = KIND["barrier"], BYTES, 0, 0, 0, 0, SUM, 0, None
