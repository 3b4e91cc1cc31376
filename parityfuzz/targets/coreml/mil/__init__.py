"""A NumPy evaluator of Core ML's MIL programs, written from the specification of its ops.

It shares nothing with coremltools' value inference, which is part of what is under test. An op
follows the specification's formula, also where torch differs. Where the specification leaves a
result open, the op raises NotImplementedError, so that neither a finding nor a pass rests on a
guess about Apple's runtime. Where it says nothing at all, as mostly of NaN, the op follows torch.

repro.py carries these functions as text: they may use `np`, `math` and each other, nothing else.
"""
