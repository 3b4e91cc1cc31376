"""The code that each shortcut was checked against. benchmarks/fingerprints.py adds to it."""

# ruff: noqa: E501
# fmt: off
FINGERPRINTS: dict[str, tuple[str, ...]] = {
    "torch._ops:OperatorBase.py_impl": ("8173bd205b78",),
    "torch.export:export": ("668c292abe41",),
    "torch.export:ExportedProgram.run_decompositions": ("3887edd8efa3",),
    "torch.export._trace": ("242b3d917aee",),
    "torch.export.exported_program": ("7541b89a3915",),
    "torch.fx:GraphModule.recompile": ("98adb1519c45",),
    "executorch.exir.pass_base:ExportPass.call": ("689e39bb23b9",),
    "executorch.exir.pass_base": ("8a6b5e93196a",),
    "executorch.exir.program._program:_update_exported_program_graph_module": ("f4aa07f6cc33",),
    "executorch.backends.xnnpack.partition.xnnpack_partitioner:XnnpackPartitioner._check_if_called_from_to_backend": ("7792a8dcaece",),
    "torch._inductor.async_compile:AsyncCompile.cpp_pybinding": ("cc99f2574aeb",),
    "torch._inductor.sizevars": ("d89165e1cc27",),
    "torch.onnx._internal.exporter._fx_passes:decompose_with_registry": ("c75b83e770a1",),
    "torch.onnx._internal.fx.passes.type_promotion:_TypePromotionInterpreter.run_node": ("51dc1e6c8a9b",),
    "onnxscript.rewriter:RewriteRule.try_rewrite": ("38a4cd55fd33",),
    "onnxscript.rewriter._matcher": ("7315672fc9af",),
    "coremltools.converters.mil.mil:Program.validate": ("6272d10e561b",),
    "coremltools.converters.mil.mil:Block.validate": ("fad8243006fc",),
}
