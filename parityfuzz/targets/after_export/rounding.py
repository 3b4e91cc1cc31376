"""What the tools that round share, whatever their format."""

import contextlib
from collections.abc import Iterator

from parityfuzz.targets.base import UnsupportedError

LOSSY_CHECK = (
    "this target rounds the model, and so only takes drawn graphs: "
    "save your own rounded file, and give it to `parityfuzz check MODEL --artifact FILE`"
)
# For `Traits.weights`. Rounding adds up along a chain, so only a short one shows a small fault.
FEW_LAYERS = {"=usual_ops": 4.0, "=reruns": 0.0, "+long": 0.0, "+non_finite": 0.0}
# The rule for a rounded file takes every narrower float in it for the tool's work.
ONLY_FLOAT32 = {"+float16": 0.0, "=float64": 0.0}


@contextlib.contextmanager
def reading_the_file() -> Iterator[None]:
    """The file has already run, so an error here is ours and no finding."""
    try:
        yield
    except Exception as error:
        raise UnsupportedError(f"parityfuzz cannot read the tool's file: {error!r}") from None
