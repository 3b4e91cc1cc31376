"""llama.cpp's converter, as both the targets that use it need it."""

import contextlib
import logging
import re
from collections.abc import Iterator
from typing import Any

from parityfuzz.cases.architecture import ArchitectureCase
from parityfuzz.emit.architecture_model import model_of
from parityfuzz.targets.base import UnsupportedError

LOGGER = "hf-to-gguf"


def architectures_by_type() -> dict[str, str]:
    """llama.cpp's name for each causal language model that it converts. It loads the converter."""
    import conversion
    import convert_hf_to_gguf  # noqa: F401  (so that each fork has it)
    import gguf
    from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

    logging.basicConfig(handlers=[logging.NullHandler()])  # or the script logs each tensor
    conversion.load_all_models()
    return {
        model_type: gguf.MODEL_ARCH_NAMES[conversion.get_model_class(name).model_arch]
        for model_type, name in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES.items()
        if name in conversion.TEXT_MODEL_MAP
    }


def built(case: ArchitectureCase) -> Any:
    try:
        return model_of(case)
    except Exception as error:
        raise UnsupportedError(f"the target's transformers does not build it: {error}") from error


@contextlib.contextmanager
def warnings_of(*loggers: str) -> Iterator[list[str]]:
    said: list[str] = []

    class Listener(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            said.append(record.getMessage())

    listener = Listener(logging.WARNING)
    with contextlib.ExitStack() as undo:
        for logger in map(logging.getLogger, loggers):
            logger.addHandler(listener)
            undo.callback(logger.removeHandler, listener)
        yield said


@contextlib.contextmanager
def errors_as_refusals(who: str, said: list[str]) -> Iterator[None]:
    """A model that does not convert or load misleads nobody. The log often has the reason."""
    start = len(said)
    try:
        yield
    except UnsupportedError:
        raise
    except (Exception, SystemExit) as error:
        logged = (x for x in said[start:] if re.search("error|failed|not supported", x))
        reason = next(logged, f"{type(error).__name__}: {error}").strip()
        raise UnsupportedError(f"{who} refuses it: {reason[:300]}") from error
