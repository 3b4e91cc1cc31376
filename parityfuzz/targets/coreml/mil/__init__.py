"""A NumPy evaluator of Core ML's MIL programs, written from the specification of its ops.

It shares nothing with coremltools' value inference, which is part of what is under test. Where the
specification leaves a result open (ties, NaN), an op does what torch does or raises
NotImplementedError, so that no finding rests on a guess about Apple's runtime.

repro.py carries these functions as text: they may use `np`, `math` and each other, nothing else.
"""
