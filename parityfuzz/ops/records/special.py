"""Special functions, and the other elementwise ops that few models have."""

from parityfuzz.ops.op import Op, Rounding

# They cross zero, or come from a sum with 1, so the error of a small result is absolute.
_CANCELLING = (
    "logaddexp2 special_bessel_j0 special_bessel_j1 special_log_ndtr special_ndtr "
    "special_spherical_bessel_j0 igamma igammac"
)
_CANCELLING_WITH_POLES = "digamma lgamma special_bessel_y0 special_bessel_y1 special_ndtri"
_STEADY = (
    "i0 special_erfcx special_i0e special_i1 special_i1e special_modified_bessel_i0 "
    "special_modified_bessel_i1"
)
_WITH_POLES = (
    "erfinv polygamma special_entr special_modified_bessel_k0 special_modified_bessel_k1 "
    "special_scaled_modified_bessel_k0 special_scaled_modified_bessel_k1 special_xlog1py "
    "special_zeta"
)

SPECIAL = (
    *(Op(name, adds_to_one=True, cancels_by_definition=True) for name in _CANCELLING.split()),
    *(
        Op(name, adds_to_one=True, singular=True, cancels_by_definition=True)
        for name in _CANCELLING_WITH_POLES.split()
    ),
    *(Op(name) for name in _STEADY.split()),
    *(Op(name, singular=True) for name in _WITH_POLES.split()),
    Op("angle", reads_sign_of_zero="self"),
    Op("complex", Rounding.COPY),
    Op("conj_physical", Rounding.COPY, hidden_views="conj_physical"),
    Op("deg2rad", Rounding.PRODUCT),
    Op("gcd"),
    Op("isneginf"),
    Op("isposinf"),
    Op("lcm"),
    Op("ldexp"),
    Op("polar", infinity_is_ambiguous=True),
    Op("rad2deg", Rounding.PRODUCT),
    Op("sgn", Rounding.STEP),
    Op("signbit", reads_sign_of_zero="self"),
    Op("sinc", adds_to_one=True, cancels_by_definition=True, derivative_divides=True),
)
