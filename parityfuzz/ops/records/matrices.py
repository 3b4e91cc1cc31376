"""Linear algebra."""

from parityfuzz.ops.op import Op, Rounding, Undefined

_NORMWISE = (
    "cholesky_inverse cholesky_solve linalg_cholesky linalg_det linalg_eigvalsh "
    "linalg_householder_product linalg_inv linalg_matrix_norm linalg_matrix_power "
    "linalg_pinv linalg_solve linalg_solve_triangular linalg_svdvals"
)

MATRICES = (
    *(Op(name, Rounding.NORMWISE) for name in _NORMWISE.split()),
    Op("addr", Rounding.CONTRACTION, undefined=Undefined.OVERFLOW),
    Op("inner", Rounding.CONTRACTION, undefined=Undefined.OVERFLOW),
    Op("kron", Rounding.PRODUCT, undefined=Undefined.OVERFLOW, spreads_nan=True),
    Op("linalg_cross", spellings="cross", undefined=Undefined.OVERFLOW),
    Op("linalg_eigh", Rounding.NORMWISE, open_signs=((1, -1),)),
    Op("linalg_matrix_exp", Rounding.NORMWISE, spellings="matrix_exp"),
    Op("linalg_multi_dot", Rounding.NORMWISE),
    Op("linalg_norm", Rounding.NORMWISE, order="ord"),
    Op("linalg_qr", Rounding.NORMWISE, open_signs=((0, -1), (1, -2))),
    Op("linalg_slogdet", Rounding.NORMWISE, adds_to_one=True),
    Op("linalg_svd", Rounding.NORMWISE, open_signs=((0, -1), (2, -2))),
    Op("linalg_vander", undefined=Undefined.OVERFLOW),
    Op("linalg_vecdot"),
    Op("logdet", Rounding.NORMWISE, adds_to_one=True),
    Op("vdot", Rounding.CONTRACTION, undefined=Undefined.OVERFLOW),
)
