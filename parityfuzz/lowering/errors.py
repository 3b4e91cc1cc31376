"""What the lowering raises."""


class LoweringError(Exception):
    """A model cannot be lowered, loaded or run. The message names the cause."""


class UnsupportedOpError(LoweringError):
    """ggml cannot compute `op` as torch does: with these attributes, or for these values."""

    def __init__(self, op: str, reason: str) -> None:
        super().__init__(op, reason)
        self.op, self.reason = op, reason

    def __str__(self) -> str:
        return f"{self.op} is unsupported on ggml: {self.reason}"


class WeightsError(LoweringError):
    """The GGUF file cannot supply the program's weights."""


class MissingWeightsError(WeightsError):
    """There is no such file."""


class CorruptWeightsError(WeightsError):
    """The file is damaged, or belongs to another program."""


class NoCompilerError(LoweringError):
    """There is no C++ compiler, or ggml's headers are missing."""
