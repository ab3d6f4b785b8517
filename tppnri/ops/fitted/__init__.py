"""The op as a fitted model runs it: forward only, on the CPU, and in the default variant on a list of pairs."""

from tppnri.ops.fitted.dense import DenseOp
from tppnri.ops.fitted.sparse import SparseOp
from tppnri.ops.fitted.types import Drawn, Readings, Scores
from tppnri.ops.fitted.weights import SparseWeights

FittedOp = DenseOp | SparseOp

__all__ = ["DenseOp", "Drawn", "FittedOp", "Readings", "Scores", "SparseOp", "SparseWeights"]
