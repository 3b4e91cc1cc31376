"""torch's CPU kernels, on operands that lie where a mapped file would put them."""

import platform
import re
import subprocess
from pathlib import Path
from typing import Any

import torch
from torch.nn import functional as F

from parityfuzz.cases.array import Array
from parityfuzz.cases.kernel import ALIGNMENT, KERNELS, KernelCase, KernelObservation
from parityfuzz.cases.verdict import Traits
from parityfuzz.emit.quoting import quoted
from parityfuzz.targets.base import Target, UnsupportedError, stage


def drawn(shape: tuple[int, ...], dtype: torch.dtype, whole: bool) -> torch.Tensor:
    parts = torch.randint(-1, 2, (2, *shape)) if whole else torch.rand(2, *shape).double() * 2 - 1
    return (parts[0] + 1j * parts[1] if dtype.is_complex else parts[0]).to(dtype)


def placed(tensor: torch.Tensor, offset: int) -> torch.Tensor:
    """A copy that begins `offset` bytes into an aligned buffer."""
    buffer = torch.zeros(offset + tensor.nbytes, dtype=torch.uint8)
    buffer[offset:] = tensor.flatten().view(torch.uint8)
    return torch.frombuffer(buffer.numpy(), dtype=tensor.dtype, offset=offset).view(tensor.shape)


def dirty_memory(like: torch.Tensor) -> None:
    """Leave NaNs where the next result may be allocated, to expose a kernel that reads it."""
    torch.full((like.nbytes,), 255, dtype=torch.uint8)


def _script(case: KernelCase) -> str:
    kernel = KERNELS[case.kernel]
    shapes = ", ".join(f"[{shape}]" for shape in kernel.operands.values())
    return (
        "m, k, n = {}, {}, {}\n".format(*case.sizes)
        + f"kernel = lambda {', '.join(kernel.operands)}: {kernel.call}\n"
        + f"torch.manual_seed({case.seed})\n"
        + f"values = [drawn(shape, torch.{case.dtype}, {case.whole}) for shape in [{shapes}]]\n"
        + "aligned = [placed(value, 0) for value in values]\n"
    )


class MisalignedKernels(Target[KernelCase]):
    traits = Traits(stretch=512)

    def run(self, case: KernelCase) -> KernelObservation:
        names: dict[str, Any] = {"torch": torch, "F": F, "drawn": drawn, "placed": placed}
        stage("set up")
        exec(_script(case), names)
        stage("aligned")
        try:
            expected = names["kernel"](*names["aligned"])
            operands = list(map(placed, names["values"], case.offsets))
        except (NotImplementedError, ValueError) as error:  # no such kernel, or no such address
            raise UnsupportedError(str(error)) from error
        stage("misaligned")
        dirty_memory(expected)
        seen = names["kernel"](*operands)
        offsets = tuple(tensor.data_ptr() % ALIGNMENT for tensor in operands)
        return KernelObservation(Array.of(expected), Array.of(seen), offsets)

    def repro(self, case: KernelCase) -> str:
        return (
            "import torch\nfrom torch.nn import functional as F\n\n\n"
            f"{quoted(drawn)}\n\n{quoted(placed)}\n\n{quoted(dirty_memory)}\n\n{_script(case)}"
            "expected = kernel(*aligned)\ntry:\n"
            f"    misaligned = list(map(placed, values, {list(case.offsets)}))\n"
            "except ValueError:\n    raise SystemExit(0)  # to refuse the address is a fix too\n"
            "dirty_memory(expected)\nseen = kernel(*misaligned)\n"
        )

    def environment(self) -> dict[str, str]:
        build = torch.__config__.show()
        blas = re.search(r"BLAS_INFO=(\w+)", build)
        release = re.search(r"Math Kernel Library Version (\S+)", build)
        onednn = re.search(r"(?:MKL-DNN|oneDNN) v(\S+)", build)
        return {
            "cpu": f"{_cpu_name()} ({torch.backends.cpu.get_cpu_capability()})",
            "os": platform.platform(),
            "blas": (blas[1] if blas else "unknown") + (f" {release[1]}" if release else ""),
            "onednn": onednn[1] if onednn else "none",
        }


def _cpu_name() -> str:
    if platform.system() == "Darwin":
        command = ["/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string"]
        return subprocess.run(command, capture_output=True, text=True).stdout.strip()
    info = Path("/proc/cpuinfo")
    text = info.read_text() if info.exists() else ""
    name = re.search(r"^(?:model name|CPU part)\s*: (.+)", text, re.M)
    return name[1] if name else platform.machine()
