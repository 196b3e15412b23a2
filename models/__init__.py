"""The built-in models. A model is a torch module for one learner and one step.

__init__(inputs, outputs, ...)   the other arguments are its settings
initial_state()                  a tuple of tensors
forward(state, x)                the next state, and the logits
activations(state, x)            optional: named tensors, such as gates, for the report
units                            optional: the number of slots or hidden units
slot_axes()                      optional: each weight's slot, for growth, lesions and analysis
"""

from torch import nn

from slotlab.models.cascade import Cascade, RecurrentCascade
from slotlab.models.feature_net import FeatureNet
from slotlab.models.gated_memory import GatedMemory
from slotlab.models.gru import GRU
from slotlab.models.kernel_regression import KernelRegression
from slotlab.models.lstm import LSTM
from slotlab.models.mlp import MLP
from slotlab.models.srn import SRN

MODELS: dict[str, type[nn.Module]] = {
    "gated-memory": GatedMemory,
    "lstm": LSTM,
    "gru": GRU,
    "srn": SRN,
    "mlp": MLP,
    "feature-net": FeatureNet,
    "kernel-regression": KernelRegression,
    "cascade": Cascade,
    "recurrent-cascade": RecurrentCascade,
}
