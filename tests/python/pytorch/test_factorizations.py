"""`torch.linalg` against eager PyTorch: tall, wide, empty and singular, from one compile."""

import pytest
import torch
from pytorch.eager import check
from pytorch.op_db import DETERMINED
from torch import linalg
from torch_dialect.programs import assert_agrees

import tenon

SHAPES = [(2, 5, 3), (3, 2, 6), (1, 1, 1), (2, 4, 4), (0, 3, 3), (2, 0, 3), (1, 3, 0), (1, 24, 17)]
SQUARES = [(2, 4, 4), (1, 1, 1), (0, 3, 3), (2, 0, 0), (1, 19, 19)]


def matrices(shapes):
    return [(torch.randn(shape, dtype=torch.float64),) for shape in shapes]


def of_low_rank():
    vectors = torch.randint(-3, 4, (2, 6, 2)).double()
    return [(vectors @ vectors.mT,), (torch.zeros(1, 3, 3, dtype=torch.float64),)]


def test_lu_and_qr_have_the_pivots_and_signs_of_lapack():
    def program(a):
        return [*linalg.lu(a), *linalg.lu_factor_ex(a), *linalg.qr(a), *linalg.qr(a, "complete")]

    check(program, *matrices(SHAPES), of_low_rank()[1], (torch.randn(1, 3, 3).double() * 1e200,))


def test_singular_values_and_what_is_made_of_them():
    # As dialect text, since `torch.export` fixes whether the matrices are tall or wide.
    def program(aten, a):
        left, values, right = aten("linalg_svd", a, False)
        scaled = aten("mul.Tensor", left, aten("unsqueeze", values, -2))
        return [
            values,
            aten("matmul", scaled, right),
            aten("matmul", aten("mT", left), left),
            aten("linalg_pinv", a, 1e-10),
            aten("linalg_matrix_rank.atol_rtol_float", a),
        ]

    assert_agrees(program, *matrices(SHAPES), *of_low_rank())


def test_functions_of_square_matrices():
    def program(a):
        return [*DETERMINED["linalg.eigh"](*linalg.eigh(a, "U")), linalg.matrix_exp(a)]

    opposite = torch.tensor([[[0.0, 1], [1, 0]]], dtype=torch.float64)
    check(program, *matrices(SQUARES), *of_low_rank(), (opposite,))


def test_solving_with_factors():
    def program(a):
        factors = linalg.lu_factor(a)
        return [
            linalg.lu_solve(*factors, a.cos()),
            linalg.lu_solve(*factors, a.cos(), left=False),
            linalg.solve_triangular(a.cos() + 2, a, upper=True, left=False),
        ]

    model = check(program, *matrices(SQUARES))
    with pytest.raises(tenon.RunError, match="a matrix is singular"):
        model(torch.ones(1, 2, 2, dtype=torch.float64))


def test_a_matrix_that_is_not_finite_has_no_singular_values():
    model = tenon.compile(lambda a: linalg.svdvals(a), (torch.ones(2, 2),))
    with pytest.raises(tenon.RunError, match="not finite"):
        model(torch.tensor([[1, torch.nan], [0, 1]]))
