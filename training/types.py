"""Names for the types that recur throughout training."""

import numpy as np
from numpy.typing import NDArray

from slotlab.engine.rule import Tensors

Rows = NDArray[np.int64]  # learners' positions in a population, or a whole number for each
Flags = NDArray[np.bool_]
Floats = NDArray[np.float64]
Shapes = dict[str, tuple[int, ...]]
StepResult = tuple[Tensors, Tensors]  # one learner's next state, and the step's records
