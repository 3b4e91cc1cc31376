"""Which named data each ExecuTorch delegate asks for, read from its payload."""

import hashlib
from collections.abc import Callable, Iterator, Mapping

from parityfuzz.cases.base import Record
from parityfuzz.checks.flatbuffer import Buffer
from parityfuzz.units import counted

_XNN_CONSTANTS, _XNN_SIZE, _XNN_KEY = 8, 1, 2  # fields of XNNPACK's schema.fbs

_ONE_LIBRARY, _SEVERAL_LIBRARIES = b"ETCUDAFQN3", b"ETCUDAFQN0"  # ExecuTorch 1.5 and 1.6
_MADE_AT_RUN_TIME = "__et_offgraph_kv_"  # a cache that is listed among the weights
_CODE, _WEIGHTS = "so_blob", "weights_blob"
# From 1.4 on a blob is named by its digest, so this is the key of a model with no constants.
_NO_WEIGHTS = f"{hashlib.sha256().hexdigest()}_{_WEIGHTS}"


class Constant(Record, frozen=True):
    """What one side knows of a constant. Kernels ask for a layout, and delegates for a size."""

    layout: str | None = None
    nbytes: int | None = None
    role: str | None = None  # for the reader, where a key is only a digest

    def fits(self, held: "Constant") -> bool:
        return self.layout in (None, held.layout) and self.nbytes in (None, held.nbytes)

    def __str__(self) -> str:
        size = None if self.nbytes is None else counted(self.nbytes, "byte")
        return ", ".join(part for part in (self.role, self.layout, size) if part)


Needs = Iterator[tuple[str, Constant]]


class UnknownFormError(Exception):
    """The delegate, or this form of its payload, is not one that we can read."""


def delegate_needs(name: str, payload: Buffer, compile_specs: Mapping[str, str]) -> Needs:
    """The keys that the delegate looks up when it loads, in the .pte itself or in a .ptd."""
    if name not in _READERS:
        raise UnknownFormError
    return _READERS[name](payload, compile_specs)


def _xnnpack(payload: Buffer, compile_specs: Mapping[str, str]) -> Needs:
    if payload.read(payload.start + 4, 4) == b"XH00":
        start = payload.start + payload.number("I", payload.start + 10)
        payload = Buffer(payload.data, start, start + payload.number("I", payload.start + 14))
    for constant in payload.root().tables(_XNN_CONSTANTS):
        if key := constant.string(_XNN_KEY):
            yield key, Constant(nbytes=constant.number(_XNN_SIZE, "Q"))


def _compiled_by_inductor(payload: Buffer, compile_specs: Mapping[str, str]) -> Needs:
    """The CUDA and Metal delegates load a shared library, and then its weights."""
    data = payload.read(payload.start, payload.end - payload.start)
    if data.startswith((_ONE_LIBRARY, _SEVERAL_LIBRARIES)):
        yield from _manifest(payload)
        return
    if data:  # 1.4, and Metal since: two lines
        code, _, weights = data.decode(errors="replace").partition("\n")
        if not code.endswith(_CODE) or not weights.endswith(_WEIGHTS):
            raise UnknownFormError
    else:  # 1.1 to 1.3: the keys follow from the method's name
        method = compile_specs.get("method_name")
        code, weights = (f"{method}_{kind}" if method else kind for kind in (_CODE, _WEIGHTS))
    yield code, Constant(role="a delegate's compiled code")
    if weights != _NO_WEIGHTS:
        yield weights, Constant(role="the blob of all of a delegate's weights")


def _manifest(payload: Buffer) -> Needs:
    """The keys of the libraries, and then one entry for each weight."""
    fields = _Cursor(payload)
    several = fields.take(len(_SEVERAL_LIBRARIES)) == _SEVERAL_LIBRARIES
    for _ in range(fields.unsigned(4) if several else 1):
        fields.take(12 * several)  # which GPUs the library is for
        yield fields.string(), Constant(role="a delegate's compiled code")
    for _ in range(fields.unsigned(4)):
        name, key, nbytes = fields.string(), fields.string(), fields.unsigned(8)
        fields.take(16)  # dtype, device and storage offset
        fields.take(16 * fields.unsigned(4))  # a size and a stride for each dim
        if not name.startswith(_MADE_AT_RUN_TIME):
            yield key, Constant(nbytes=nbytes)
    if fields.position != payload.end:
        raise UnknownFormError


class _Cursor:
    def __init__(self, buffer: Buffer) -> None:
        self._buffer, self.position = buffer, buffer.start

    def take(self, size: int) -> bytes:
        self.position += size
        return self._buffer.read(self.position - size, size)

    def unsigned(self, size: int) -> int:
        return int.from_bytes(self.take(size), "little")

    def string(self) -> str:
        return self.take(self.unsigned(4)).decode(errors="replace")


_READERS: dict[str, Callable[[Buffer, Mapping[str, str]], Needs]] = {
    "XnnpackBackend": _xnnpack,
    "CudaBackend": _compiled_by_inductor,
    "MetalBackend": _compiled_by_inductor,
}
