"""Fourier transforms, their windows, and the views of complex numbers."""

from parityfuzz.ops.op import Op, Rounding

_TRANSFORMS = ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft")
_WINDOWS = ("bartlett_window", "blackman_window", "hamming_window", "hann_window")
_VIEWS = ("conj", "imag", "mH", "matrix_H", "real", "view_as_complex", "view_as_real")

SPECTRAL = (
    *(
        Op(f"fft_{name}", Rounding.NORMWISE, spellings=f"fft_{name}2 fft_{name}n")
        for name in _TRANSFORMS
    ),
    *(Op(name, Rounding.NORMWISE, adds_to_one=True) for name in _WINDOWS),
    *(Op(name, Rounding.COPY, complex_view=True) for name in _VIEWS),
    Op("fft_fftshift", Rounding.COPY),
    Op("fft_ifftshift", Rounding.COPY),
    Op("istft", Rounding.NORMWISE),
    Op("stft", Rounding.NORMWISE),
)
