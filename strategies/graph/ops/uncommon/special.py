"""Special functions, and other elementwise ops that few models have."""

import functools

from parityfuzz.ops.dtypes import FULL_FLOATS
from parityfuzz.strategies.graph.builder import Builder
from parityfuzz.strategies.graph.recipe import op
from parityfuzz.strategies.graph.value import ANYWHERE, NONZERO, STEPS, Value
from parityfuzz.strategies.values import Domain, within

_special = functools.partial(op, weight=0.5, flavour="uncommon", dtypes=FULL_FLOATS)
_POSITIVE = Domain(0.05, 30, finite=True)
_SMALL = Domain(-8, 8, finite=True)
_COUNTS = Domain(-1000, 1000)
_PARTNERS = {
    "igamma": _POSITIVE,
    "igammac": _POSITIVE,
    "special_xlog1py": _POSITIVE,
    "special_zeta": _POSITIVE,
    "gcd": _COUNTS,
    "lcm": _COUNTS,
}


@op("deg2rad rad2deg", flavour="uncommon", domain=within(30))
@op("sgn", flavour="uncommon", edges=STEPS)
@op("signbit", flavour="uncommon", domain=NONZERO._replace(finite=True))
@op("isposinf isneginf", flavour="uncommon", domain=ANYWHERE)
@_special("erfinv", weight=1.0, domain=within(0.99))
@_special("special_ndtri", domain=Domain(0.01, 0.99))
@_special("lgamma digamma", weight=1.0, domain=_POSITIVE)
@_special("sinc special_ndtr special_log_ndtr", weight=1.0, domain=_SMALL)
@_special("i0 special_i0e special_i1 special_i1e special_erfcx", domain=_SMALL)
@_special("special_bessel_j0 special_bessel_j1 special_spherical_bessel_j0", domain=_SMALL)
@_special("special_modified_bessel_i0 special_modified_bessel_i1", domain=_SMALL)
@_special("special_entr special_bessel_y0 special_bessel_y1", domain=_POSITIVE)
@_special("special_modified_bessel_k0 special_modified_bessel_k1", domain=_POSITIVE)
@_special("special_scaled_modified_bessel_k0 special_scaled_modified_bessel_k1", domain=_POSITIVE)
def of_one(g: Builder, x: Value, name: str) -> None:
    g.call(name, x)


@_special("polygamma", domain=_POSITIVE)
def polygamma(g: Builder, x: Value, name: str) -> None:
    g.call(name, g.draw.integer(1, 3), x)


@_special("igamma igammac", domain=_POSITIVE)
@_special("logaddexp2 ldexp heaviside special_xlog1py", domain=_SMALL)
@_special("special_zeta", domain=Domain(1.5, 8, finite=True))
@op("gcd lcm", 0.5, flavour="uncommon", dtypes=("int64", "int32"), domain=_COUNTS)
def of_two(g: Builder, x: Value, name: str) -> None:
    other = g.partner(x, _PARTNERS.get(name, _SMALL))
    g.call("ldexp.Tensor" if name == "ldexp" else name, x, other)
