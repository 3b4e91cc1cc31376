"""repro.py for a broken clause. The target's part binds the aligner to `adapter`."""

from parityfuzz.cases.storage import SPARE_MEMORY, StorageCase
from parityfuzz.cases.verdict import Failure
from parityfuzz.emit import storage_source

_TENSORS = """\
def tensors():
    found = dict(module.named_parameters(remove_duplicate=False))
    return found | dict(module.named_buffers(remove_duplicate=False))
"""
_RAW = """\
def raw(t):
    size = t.element_size()
    place = t.storage_offset() * size, (*t.shape, size), (*(s * size for s in t.stride()), 1)
    return torch.empty(0, dtype=torch.uint8).set_(t.untyped_storage(), *place).tolist()
"""
_STARVE = f"""\
_, hard_limit = resource.getrlimit(resource.RLIMIT_AS)
in_use = int(Path("/proc/self/statm").read_text().split()[0]) * mmap.PAGESIZE
resource.setrlimit(resource.RLIMIT_AS, (in_use + {SPARE_MEMORY}, hard_limit))
"""
_IMPORTS = {  # by a word that needs them
    "gc.": "import gc",
    "resource.": "import resource",
    "tempfile.": "import tempfile",
    "weakref.": "import weakref",
    "StorageWeakRef": "from torch.multiprocessing.reductions import StorageWeakRef",
}
_STATE = (
    "{{n: (id(t), t.untyped_storage().data_ptr(), t.stride(), t.requires_grad, raw(t))"
    " for n, t in tensors().items()}}"
)
_ADDRESS = "{a}.untyped_storage().data_ptr()"

# What must be the same after the call. `{a}` and `{b}` are the tensors that the failure names.
_KEPT = {
    "names": "sorted(tensors()), sorted(module.state_dict()), len(list(module.parameters()))",
    "bytes": "raw({a})",
    "dtype": "{a}.dtype",
    "shape": "{a}.shape",
    "strides": "{a}.stride()",
    "offset": "{a}.storage_offset()",
    "grad": "{a}.requires_grad, {a}.is_leaf",
    "ties": "{a} is {b}",
    "aliases": _ADDRESS + " - {b}.untyped_storage().data_ptr()",
    "apart": _ADDRESS + " == {b}.untyped_storage().data_ptr()",
    "left alone": _ADDRESS,
    "sources": "[s.read_bytes() if isinstance(s, Path) else s[:65536] for s in sources]",
}
# Lines before the call, and lines after it.
_OTHERS = {
    "aligned": ("", "assert {a}.data_ptr() % {a}.element_size() == 0, {why}"),
    "identity": ("before = {a}", "assert {a} is before, {why}"),
    "once": (
        "",
        "before = {a}.data_ptr()\nadapter(module)\nassert {a}.data_ptr() == before, {why}",
    ),
    "old reference": (
        "old = StorageWeakRef({a}.untyped_storage())",
        "gc.collect()\nassert old.expired(), {why}",
    ),
    "module reference": (
        "",
        "storages = [StorageWeakRef(t.untyped_storage()) for t in tensors().values()]\n"
        "module = weakref.ref(module)\ngc.collect()\n"
        "assert module() is None and all(s.expired() for s in storages), {why}",
    ),
    "report": ("", "assert str((result.tensors, result.bytes)) == {expected}, {why}"),
}


def repro_source(case: StorageCase, failure: Failure, target_part: str) -> str:
    check = _check(case, failure)
    helpers = [_TENSORS] * ("tensors()" in check) + [_RAW] * ("raw(" in check)
    build = "\n".join(storage_source.build_lines(case)) + "\n"
    main = f"folder = tempfile.TemporaryDirectory()\nmodule, sources = build(folder.name)\n{check}"
    imports = [line for word, line in _IMPORTS.items() if word in main]
    head = "\n".join([*imports, *storage_source.imports(case), target_part])
    return "\n\n".join([head, build, *helpers, main])


def _check(case: StorageCase, failure: Failure) -> str:
    clause = failure.detail.get("clause", "")
    before, after = _OTHERS.get(clause, ("", ""))
    if clause in _KEPT:
        before = f"before = {_KEPT[clause]}"
        after = f"after = {_KEPT[clause]}\nassert after == before, ({{why}}, before, after)"
    allowed = ["ValueError"] * case.has_aliases + ["MemoryError, RuntimeError"] * case.is_starved
    call = "result = adapter(module)"
    if allowed:
        call = f"state = {_STATE}\ntry:\n    {call}\nexcept ({', '.join(allowed)}):\n"
        call += f"    assert state == {_STATE}, 'it failed, and left changes behind'"
        if clause not in ("sources", "module reference"):
            call += "\n    raise SystemExit(0)"
    lines = [before, _STARVE.rstrip() * case.is_starved, call, after]
    tensors = (f"tensors()[{name!r}]" for name in failure.detail.get("names", ()))
    fields = dict(zip("ab", tensors, strict=False))
    template = "\n".join(filter(None, lines)) + "\n"
    return template.format(**fields, why=repr(failure.symptom), expected=repr(failure.expected))
