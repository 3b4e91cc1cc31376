"""The targets by name. Listing them imports no framework."""

import difflib
import functools
import shlex
from importlib import metadata

from parityfuzz.cases.base import BadInputError, Record, replace

ENTRY_POINT_GROUP = "parityfuzz.targets"
NO_SHORTCUTS_VARIABLE = "PARITYFUZZ_NO_SHORTCUTS"  # set in a worker by --no-shortcuts
SHORTCUTS_OFF = "shortcuts off"  # in a target's environment: those that stepped aside, and why


class Sources(Record, frozen=True):
    """Files that only a package's source distribution holds. `install` unpacks them."""

    package: str
    paths: tuple[str, ...]  # they go under the same paths in site-packages
    needs: tuple[str, ...] = ()  # further distributions, for using them


class TargetInfo(Record, frozen=True):
    """What is known of a target without importing it."""

    name: str
    family: str
    factory: str  # "module:Class" of its Target
    summary: str = ""
    packages: tuple[str, ...] = ()  # distributions that it needs; the one under test comes first
    extra: str = ""  # the extra of parityfuzz that installs them
    default: bool = False  # part of a run that names no target
    environment: dict[str, str] = {}  # variables for its worker
    arguments: tuple[str, ...] = ()  # for the factory
    shares_causes_of: str = ""  # a target that it is built on, whose known bugs it has too
    never_installed: tuple[str, ...] = ()  # dependencies that `install` leaves out: telemetry
    loads_without: tuple[str, ...] = ()  # modules that seem missing while its own is imported
    starts_from: tuple[str, ...] = ()  # modules whose import it shares with other targets, in order
    sources: Sources | None = None

    @property
    def is_adapter(self) -> bool:
        return bool(self.arguments) and self.name.partition(":")[0] in _ADAPTERS

    def missing_packages(self) -> list[str]:
        return [name for name in self.packages if installed_version(name) is None]

    def remedy(self) -> str:
        missing = " ".join(self.missing_packages())
        by_pip = "" if self.sources else f", or `pip install {missing}`"
        return f"run `parityfuzz install {shlex.quote(self.name)}`{by_pip}"


@functools.cache
def installed_version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def _here(factory: str) -> str:
    return f"parityfuzz.targets.{factory}"


def _on_cpu(*infos: TargetInfo) -> tuple[TargetInfo, ...]:
    """torch.export starts CUDA wherever it sees a GPU, and no fork can use torch after that."""
    for info in infos:
        info.environment.update(CUDA_VISIBLE_DEVICES="", JAX_PLATFORMS="cpu", TQDM_DISABLE="1")
    return infos


_ONNX = ("onnxruntime", "onnxscript", "onnx", "torch")
_AROUND_AN_OPTIMIZER = ("onnxruntime", "onnx", "torch")
_ONNX_TOOL = ("onnxruntime", "onnx", "onnx-ir", "torch")
# coremltools imports every framework that it could convert from, which takes many seconds.
_NOT_CONVERTED = ("executorch", "sklearn", "tensorflow", "transformers", "xgboost")
_NOT_MIL = (*_NOT_CONVERTED, "torch", "torchao", "torchaudio", "torchvision")
_TORCH = ("torch",)
_EXPORT = (*_TORCH, "torch.export._trace")
_EXECUTORCH = (*_EXPORT, "executorch.exir")
_CONVERTER = ("convert_hf_to_gguf.py", "conversion", "gguf-py/gguf", "models/templates")
_LLAMA_CPP = Sources("llama-cpp-python", tuple(f"vendor/llama.cpp/{x}" for x in _CONVERTER))
# An abort of ggml would start gdb, and the hub is for a name that the user gives.
_QUIET = {"GGML_NO_BACKTRACE": "1", "HF_HUB_OFFLINE": "1"}
_NOT_FOR_TEXT = ("sklearn", "torchao", "torchaudio", "torchvision")

# fmt: off
_BUILT_IN = _on_cpu(
    TargetInfo("aligner", "storage", _here("aligner.target:Aligner"),
               "parityfuzz.align", ("torch", "safetensors"), default=True, starts_from=_TORCH),
    TargetInfo("safetensors", "tensorfile", _here("safetensors.target:Safetensors"),
               "safetensors' writers and loaders", ("safetensors", "torch", "numpy", "jax"),
               starts_from=_TORCH),
    TargetInfo("misaligned-kernels", "kernel", _here("misaligned_kernels.target:MisalignedKernels"),
               "torch's CPU kernels on misaligned storage", ("torch",), starts_from=_TORCH),
    TargetInfo("materializer", "weights", _here("materializer.target:Materializer"),
               "our symbolic-shape materializer", ("coremltools",), default=True,
               loads_without=_NOT_MIL),
    TargetInfo("coremltools-materializer", "weights",
               _here("materializer.target:StockMaterializer"),
               "coremltools' own materializer", ("coremltools",), default=True,
               loads_without=_NOT_MIL),
    TargetInfo("ggml", "graph", _here("ggml.target:Ggml"),
               "our lowering, interpreted on ggml", ("ggml-python", "gguf", "torch"), default=True,
               starts_from=_EXPORT),
    TargetInfo("ggml-cpp", "graph", _here("ggml_cpp.target:GgmlCpp"),
               "our lowering, emitted as C++", ("ggml-python", "gguf", "torch"), default=True,
               starts_from=_EXPORT),
    TargetInfo("ggml-blocks", "blocks", _here("ggml_blocks.target:GgmlBlocks"),
               "ggml's kernels on quantized weights", ("ggml-python", "gguf")),
    TargetInfo("ggml-compiler", "graph", _here("ggml_compiler.target:GgmlCompiler"),
               "the ggml-compiler package", ("ggml-compiler", "torch"), "ggml-compiler", True,
               starts_from=_EXPORT),
    TargetInfo("coreml", "graph", _here("coreml.target:CoreML"),
               "coremltools' converter, on our MIL evaluator", ("coremltools", "torch"),
               loads_without=_NOT_CONVERTED, starts_from=_EXPORT),
    TargetInfo("executorch", "graph", _here("executorch.target:Portable"),
               "ExecuTorch's portable kernels", ("executorch", "torch"), "executorch",
               starts_from=_EXECUTORCH),
    TargetInfo("xnnpack", "graph", _here("executorch.target:Xnnpack"),
               "ExecuTorch's XNNPACK delegate", ("executorch", "torch"), "executorch",
               shares_causes_of="executorch", starts_from=_EXECUTORCH),
    TargetInfo("onnxruntime", "graph", _here("onnxruntime.target:OnnxRuntime"),
               "torch.onnx.export and ONNX Runtime", _ONNX, "onnxruntime", starts_from=_EXPORT),
    TargetInfo("inductor", "graph", _here("inductor.target:Inductor"),
               "torch.compile on the CPU", ("torch",), starts_from=_EXPORT),
    TargetInfo("aot-eager", "graph", _here("inductor.aot_eager:AotEager"),
               "torch.compile without Inductor's code", ("torch",), starts_from=_EXPORT),
    TargetInfo("xla", "graph", _here("xla.target:Xla"),
               "jax.jit on the CPU", ("jaxlib", "jax"), starts_from=_TORCH),
    TargetInfo("torch-eager", "graph", _here("torch_eager.target:TorchEager"),
               "torch's own CPU kernels", ("torch",), starts_from=_TORCH),
    TargetInfo("openvino", "graph", _here("from_export.openvino:OpenVino"),
               "OpenVINO's converter and CPU plug-in", ("openvino", "torch"), "openvino",
               never_installed=("openvino-telemetry",)),
    TargetInfo("coreai", "graph", _here("from_export.coreai:CoreAI"),
               "Apple's Core AI converter and runtime",
               ("coreai-torch", "coreai-core", "torch"), "coreai"),
    TargetInfo("tvm", "graph", _here("from_export.tvm:Tvm"),
               "TVM's Relax importer and LLVM back end", ("apache-tvm", "torch"), "tvm"),
    TargetInfo("litert", "graph", _here("from_export.litert:LiteRT"),
               "LiteRT's converter and interpreter",
               ("litert-torch", "ai-edge-litert", "torch"), "litert"),
    TargetInfo("iree", "graph", _here("from_export.iree:Iree"),
               "IREE's importer, compiler and CPU runtime",
               ("iree-base-compiler", "iree-base-runtime", "iree-turbine", "torch"), "iree"),
    TargetInfo("openvino-onnx", "graph", _here("from_onnx.openvino:OpenVinoOnnx"),
               "OpenVINO's ONNX reader and CPU plug-in", ("openvino", "onnx", "torch"), "openvino",
               never_installed=("openvino-telemetry",)),
    TargetInfo("tract", "graph", _here("from_onnx.tract:Tract"),
               "the tract ONNX runtime", ("tract", "onnx", "torch"), "tract", starts_from=_TORCH),
    TargetInfo("onnxsim", "graph", _here("from_onnx.onnxsim:OnnxSim"),
               "the onnxsim optimizer", ("onnxsim", *_AROUND_AN_OPTIMIZER), "onnxsim",
               starts_from=_TORCH),
    TargetInfo("onnxslim", "graph", _here("from_onnx.onnxslim:OnnxSlim"),
               "the OnnxSlim optimizer", ("onnxslim", *_AROUND_AN_OPTIMIZER), "onnxslim",
               starts_from=_TORCH),
    TargetInfo("onnx-quantize", "graph", _here("after_export.quantize:OnnxQuantize"),
               "ONNX Runtime's quantizers", _ONNX_TOOL, "onnxruntime", starts_from=_TORCH),
    TargetInfo("onnx-transformers", "graph", _here("after_export.transformers:OnnxTransformers"),
               "ONNX Runtime's transformer optimizer and float16 converter", _ONNX_TOOL,
               "onnxruntime", starts_from=_TORCH),
    TargetInfo("onnx-version-converter", "graph",
               _here("after_export.version_converter:OnnxVersionConverter"),
               "ONNX's converter between opsets", ("onnx", "onnxruntime", "torch"), "onnxruntime",
               starts_from=_TORCH),
    TargetInfo("coreml-compress", "graph", _here("after_export.coreml_compress:CoreMLCompress"),
               "coremltools' quantizing, palettizing and pruning",
               ("coremltools", "scikit-learn", "torch"), "coreml-compress",
               loads_without=_NOT_CONVERTED, starts_from=_EXPORT),
    TargetInfo("llama-cpp", "architecture", _here("llama_cpp.target:LlamaCpp"),
               "llama.cpp's converter from transformers, and its runtime",
               ("llama-cpp-python", "transformers", "sentencepiece", "torch"),
               environment=dict(_QUIET), loads_without=_NOT_FOR_TEXT, sources=_LLAMA_CPP),
    TargetInfo("transformers-reload", "architecture",
               _here("transformers_reload.target:TransformersReload"),
               "save_pretrained and from_pretrained, also through GGUF", ("transformers", "torch"),
               "transformers", environment=dict(_QUIET),
               sources=replace(_LLAMA_CPP, needs=("accelerate", "sentencepiece"))),
    TargetInfo("sidecar-executorch", "sidecar", _here("sidecars.executorch:Portable"),
               "a .pte and its .ptd", ("executorch", "torch"), "executorch",
               starts_from=_EXECUTORCH),
    TargetInfo("sidecar-xnnpack", "sidecar", _here("sidecars.executorch:Xnnpack"),
               "an XNNPACK .pte and its .ptd", ("executorch", "torch"), "executorch",
               shares_causes_of="sidecar-executorch", starts_from=_EXECUTORCH),
    TargetInfo("sidecar-onnxruntime", "sidecar", _here("sidecars.onnxruntime:OnnxRuntime"),
               "an ONNX model and its external data", _ONNX, "onnxruntime", starts_from=_EXPORT),
    TargetInfo("sidecar-shards", "sidecar", _here("sidecars.shards:Shards"),
               "a sharded checkpoint", ("transformers", "safetensors", "torch"), "transformers",
               starts_from=_EXPORT),
    TargetInfo("sidecar-ggml", "sidecar", _here("sidecars.ggml:Ggml"),
               "our lowered program and its GGUF file", ("ggml-python", "gguf", "torch"),
               starts_from=_EXPORT),
    TargetInfo("brainpy", "runner", _here("brainpy.target:BrainPy"),
               "BrainPy's maps and runners", ("brainpy", "jax"), "brainpy", starts_from=_TORCH),
)

# A user's own system: PREFIX:FILE.py:FUNC. The factory gets FILE.py and FUNC.
_ADAPTERS = {
    "torch": ("graph", _here("torch_adapter.target:TorchAdapter"), ("torch",)),
    "jax": ("graph", _here("xla.target:JaxAdapter"), ("jax", "jaxlib")),
    "onnx": ("graph", _here("from_onnx.adapter:onnx_adapter"), ("onnx", "torch")),
    "aligner": ("storage", _here("aligner.target:AlignerAdapter"), ("torch", "safetensors")),
}
# fmt: on


def all_targets() -> list[TargetInfo]:
    return [*_BUILT_IN, *map(_plug_in, metadata.entry_points(group=ENTRY_POINT_GROUP))]


def _plug_in(entry_point: metadata.EntryPoint) -> TargetInfo:
    try:
        info = entry_point.load()
    except Exception as error:
        raise BadInputError(
            f"the target plug-in {entry_point.value!r} does not import ({error!r}): "
            "repair or uninstall its package"
        ) from error
    if not isinstance(info, TargetInfo):
        raise BadInputError(f"the target plug-in {entry_point.value!r} must be a TargetInfo")
    return info


def find_target(name: str) -> TargetInfo:
    """The target called `name`, installed or not."""
    prefix, _, rest = name.partition(":")
    if prefix in _ADAPTERS and name not in (info.name for info in _BUILT_IN):
        location, _, function = rest.rpartition(":")
        if not location or not function.isidentifier():
            raise BadInputError(f"{name!r} is incomplete: write {prefix}:FILE.py:FUNC")
        family, factory, packages = _ADAPTERS[prefix]
        return TargetInfo(name, family, factory, "", packages, arguments=(location, function))
    known = {info.name: info for info in _BUILT_IN}
    if name in known:
        return known[name]
    plug_ins = metadata.entry_points(group=ENTRY_POINT_GROUP)  # this reads every package's folder
    if name in plug_ins.names:
        return _plug_in(plug_ins[name])
    raise BadInputError(
        f"unknown target {name!r}: {_suggestion(name, [*known, *plug_ins.names])}"
        "`parityfuzz targets` lists them"
    )


def _suggestion(name: str, names: list[str]) -> str:
    if ":" not in name and not name.endswith(".py"):
        by_lower = {other.lower(): other for other in names}
        close = difflib.get_close_matches(name.lower(), by_lower, n=1)
        return f"did you mean {by_lower[close[0]]!r}? " if close else ""
    prefix, _, rest = name.partition(":")
    close = difflib.get_close_matches(prefix.lower(), _ADAPTERS, n=1)
    if not (":" in rest or rest.endswith(".py")):  # it has no prefix
        close, rest = [], name
    meant = f"{close[0] if close else 'torch'}:{rest}{':FUNC' * (':' not in rest)}"
    return f"did you mean {meant!r}? "
