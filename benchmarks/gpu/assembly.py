"""Writes kernels as PTX, and assembles them with NVIDIA's `ptxas`."""

import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from slotlab.engine.cuda.devices import HostRun, Launch
from slotlab.engine.cuda.targets import Nvptx, Write

FOLDER = Path("build/ptx")
CAPABILITIES = (80, 90)
MULTIPROCESSORS, SHARED_BYTES = 108, 166_912  # of an A100, the smaller of the two


class Assembled(NamedTuple):
    file: Path
    threads: int
    shared_bytes: int
    registers: list[int]  # for each capability
    spilt_bytes: list[int]


class Assembling(HostRun):
    """The host run, which also assembles each kernel that it is given."""

    def __init__(self, name: str) -> None:
        super().__init__(MULTIPROCESSORS, SHARED_BYTES)
        self.study, self.kernels = name, list[Assembled]()

    def compile(self, write: Write) -> Launch:
        kernel, file = write(Nvptx), FOLDER / f"{self.study}-{len(self.kernels) + 1}.ptx"
        file.write_text(kernel.ptx(min(CAPABILITIES)))
        registers, spills = zip(*(assemble(file, each) for each in CAPABILITIES), strict=True)
        sizes = kernel.threads, kernel.shared_bytes
        self.kernels.append(Assembled(file, *sizes, [*registers], [*spills]))
        return super().compile(write)


def assemble(file: Path, capability: int) -> tuple[int, int]:
    """The registers of a thread, and the bytes that it spills."""
    command = [ptxas(), "-v", f"-arch=sm_{capability}", file, "-o", "/dev/null"]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(f"{file} does not assemble for sm_{capability}:\n{result.stderr}")
    registers = re.search(r"Used (\d+) registers", result.stderr)[1]
    return int(registers), int(re.search(r"(\d+) bytes spill stores", result.stderr)[1])


def ptxas() -> str:
    """From NVIDIA's wheel, the CUDA toolkit, or the copy that comes with torch's Triton."""
    patterns = "nvidia/*/bin/ptxas", "triton/backends/nvidia/bin/ptxas"
    in_wheels = [
        file for name in patterns for folder in sys.path for file in Path(folder).glob(name)
    ]
    if not (found := in_wheels[0] if in_wheels else shutil.which("ptxas")):
        sys.exit("ptxas is missing. It comes with `pip install nvidia-cuda-nvcc`.")
    return str(found)
