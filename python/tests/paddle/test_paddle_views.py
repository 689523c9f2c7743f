"""Views on the device behave as NumPy's do."""

import numpy as np
import pytest
from paddle_support import check, paddle, tensor, values

SHAPE = (3, 4, 5)
INDICES = {
    "row": np.s_[1],
    "runs": np.s_[:, 1:3],
    "elements": np.s_[..., ::2],
    "column": np.s_[1:, 2, 3],
}


@pytest.mark.parametrize("index", INDICES)
@pytest.mark.parametrize("dtype", ["bool", "float16", "float32", "complex128"])
def test_reading_a_view(index, dtype):
    view = tensor(0, SHAPE, dtype)[INDICES[index]]
    check(view.contiguous(), values(0, SHAPE, dtype)[INDICES[index]])


@pytest.mark.parametrize("index", INDICES)
def test_updates_of_a_view_reach_its_tensor(index):
    data, expected = tensor(0, SHAPE), values(0, SHAPE)
    view, expected_view = data[INDICES[index]], expected[INDICES[index]]
    twos = paddle.full(view.shape, 2.0)

    view.add_(twos).multiply_(twos).scale_(3.0).subtract_(twos).divide_(twos).clip_(9, 18)
    expected_view[...] = (((expected_view + 2) * 6 - 2) / 2).clip(9, 18)
    check(data, expected)

    view[0] = expected_view[0] = -1
    view[1] = twos[1]
    expected_view[1] = 2
    check(data, expected)

    view.fill_(7)
    expected_view.fill(7)
    check(data, expected)


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_splitting_in_a_static_graph(axis):
    # A dynamic graph splits into views, and so does not use the kernel.
    @paddle.jit.to_static(full_graph=True)
    def split(data):
        return paddle.split(data, 2, axis)

    check(list(split(tensor(0, (2, 4, 6)))), np.split(values(0, (2, 4, 6)), 2, axis))
