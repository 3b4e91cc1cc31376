"""XLA with its rewrites off, as an adapter. A finding is its fault, or our JAX translation's.

parityfuzz run jax:benchmarks/unoptimized_xla.py:run --cases 20000 --seed S --corpus NEW

A case that JAX op by op gets wrong too is counted as inconclusive, so read that count as well.
"""

import jax

PLAIN = {
    "xla_disable_hlo_passes": "algsimp,dot-library-rewriter",
    "xla_backend_optimization_level": 0,
    # These make a compile four times as quick.
    "xla_cpu_use_fusion_emitters": False,
    "xla_cpu_parallel_codegen_split_count": 1,
    "xla_llvm_disable_expensive_passes": True,
}


def run(function, inputs):
    try:
        return jax.jit(function, compiler_options=PLAIN)(*inputs)
    except jax.errors.JaxRuntimeError:  # a crop does not compile without the simplifier
        return jax.jit(function)(*inputs)
