"""What the results of ggml's kernels depend on."""

import platform

import ggml


def ggml_build() -> dict[str, str]:
    names = ("avx2", "avx512", "neon", "sve")
    features = [name for name in names if getattr(ggml, f"ggml_cpu_has_{name}")()]
    return {"ggml": ggml.ggml_version().decode(), "cpu": " ".join([platform.machine(), *features])}
