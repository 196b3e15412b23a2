"""No kernel is trusted until its first results have been compared with the CPU's."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from slotlab.engine.cuda.devices import Device, DeviceError


def require_same(device: Device, got: Mapping[str, Any], expected: Mapping[str, Any]) -> None:
    """Every number must be equal. All NaNs match, since their bits differ between processors."""
    for name, array in expected.items():
        ours = np.asarray(got[name])
        if (differing := (ours != array) & ((ours == ours) | (array == array))).any():
            raise DeviceError(
                f"the {device.name} does not compute what the CPU does: for {name} it gave "
                f"{ours[differing][0]}, and the CPU gave {array[differing][0]}"
            )
