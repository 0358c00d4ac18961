"""`torch.special` against eager PyTorch in f64, on both sides of each change of method."""

import math

import torch
from pytorch.eager import automatic, check
from torch import special

import tenon

MAGNITUDES = [0, 1e-9, 0.3, 1, 1.99, 2.01, 5.7, 5.8, 7.2, 7.3, 11.9, 12.9, 13.1, 17.9, 18.1, 60.5]
NUMBERS = torch.tensor([*MAGNITUDES, *(-x for x in MAGNITUDES), math.nan], dtype=torch.float64)


def compare(functions, *inputs, rtol=1e-9, atol=1e-11):
    def program(*xs):
        return {name: getattr(special, name)(*xs) for name in functions.split()}

    model = tenon.compile(program, inputs, dynamic_shapes=(automatic(inputs),))
    torch.testing.assert_close(
        model(*inputs), program(*inputs), rtol=rtol, atol=atol, equal_nan=True
    )


def test_modified_bessel_functions_and_airy():
    names = "i0 i1 i0e i1e modified_bessel_k0 modified_bessel_k1 scaled_modified_bessel_k0"
    compare(f"{names} scaled_modified_bessel_k1 spherical_bessel_j0 airy_ai", NUMBERS)


def test_bessel_functions():
    # PyTorch's own have only six digits.
    compare("bessel_j0 bessel_j1 bessel_y0 bessel_y1", NUMBERS, atol=1e-6)


def test_relatives_of_erf_keep_their_digits_in_the_tails():
    compare("erfcx log_ndtr digamma", NUMBERS, atol=0)
    shares = [0, 1e-300, 1e-20, 1e-5, 0.2, 0.49, 0.5, 0.51, 0.8, 1 - 1e-12, 1, 1.5, -0.3, -1]
    compare("erfinv ndtri", torch.tensor(shares, dtype=torch.float64), atol=0)


def test_zeta_and_incomplete_gamma():
    values = [-12.25, -2, 0, 1e-3, 0.5, 1, 2, 3, 3.5, 19, 40, 9e4, 9.03e4, 2e5, 2.001e5, 2.01e5]
    x = torch.tensor(values, dtype=torch.float64)
    compare("zeta", x[:11, None], x)
    x = torch.cat([x, torch.tensor([math.inf, math.nan])])
    compare("gammainc gammaincc", x[:, None], x, rtol=1e-8)


def test_orthogonal_polynomials():
    names = [f"{form}chebyshev_polynomial_{kind}" for kind in "tuvw" for form in ("", "shifted_")]
    names += ["hermite_polynomial_h", "hermite_polynomial_he"]
    names += ["laguerre_polynomial_l", "legendre_polynomial_p"]
    compare(" ".join(names), NUMBERS[:-1, None], torch.tensor([-1, 0, 1, 2, 5.7, 12]).double())


def test_functions_of_the_bits_are_exact():
    def program(x):
        return [
            (*torch.frexp(y), torch.nextafter(y, y.flip(0)), torch.nextafter(y, -y))
            for y in (x, x.float(), x.half())
        ]

    x = torch.tensor([0, -0.0, 1, -3.5, 1e-310, 1e-40, math.inf, math.nan, -2], dtype=torch.float64)
    actual = tenon.compile(program, (x,))(x)
    torch.testing.assert_close(actual, program(x), rtol=0, atol=0, equal_nan=True)


def test_polygamma_and_the_kaiser_window():
    def program(x):
        windows = [torch.kaiser_window(n, n > 5, 5.0) for n in (0, 1, 5, 8)]
        return [*(torch.polygamma(n, x) for n in range(4)), x.clone().polygamma_(2), *windows]

    check(program, (torch.tensor([0.4, -2.3, 30]),), (torch.tensor([3.0]),), (torch.ones(0),))
