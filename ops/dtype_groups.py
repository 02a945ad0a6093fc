"""The groups of dtypes that the model ops take."""

import numpy as np

from ..registry import DType
from .formats import BOOL, CAST_SOURCES, CAST_TARGETS, COMPLEXES, FLOATS, INT8, INTEGERS, UINT8

INT16: DType = np.dtype(np.int16)
INT32: DType = np.dtype(np.int32)
INT64: DType = np.dtype(np.int64)
UINT64: DType = np.dtype(np.uint64)

# The integers that PyTorch has arithmetic for.
WHOLES = (INT8, INT16, INT32, INT64, UINT8)
NUMBERS = (*FLOATS, *WHOLES)
MODEL_DTYPES = (*NUMBERS, BOOL)
BITWISE_DTYPES = (*WHOLES, BOOL)
INDEX_DTYPES = (INT32, INT64)
# Ops that only move elements take every dtype.
ALL_DTYPES = (*CAST_SOURCES, *INTEGERS, BOOL, *COMPLEXES)

CAST_WHOLES: tuple[DType, ...] = (*WHOLES, np.dtype(np.uint16), np.dtype(np.uint32), UINT64, BOOL)
CAST_INPUTS = (*CAST_SOURCES, *CAST_WHOLES)
CAST_OUTPUTS = (*CAST_TARGETS, *CAST_WHOLES)
