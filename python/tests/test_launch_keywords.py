"""A launch binds its arguments as a Python call does."""

import numpy as np
import pytest
from keelback import cuda


def affine(x, gain=1.0, bias=0.0, *, power=1):
    x[0] = (x[0] * gain + bias) ** power


@pytest.mark.parametrize("signature", [None, "void(float64[:], float64, float64, int64)"])
@pytest.mark.parametrize("keywords", [{"bias": 5.0}, {"bias": 1.0, "gain": 3.0}, {"power": 2}, {"gain": 2.0}])
def test_keywords_and_defaults(signature, keywords):
    found, wanted = np.array([3.0]), np.array([3.0])
    cuda.jit(signature)(affine)[1, 1](x=found, **keywords)
    affine(wanted, **keywords)
    assert found == wanted


def test_wrong_keywords_are_type_errors():
    launch = cuda.jit(affine).forall(1)
    with pytest.raises(TypeError, match="unexpected keyword argument 'offset'"):
        launch(np.zeros(1), offset=1.0)
    with pytest.raises(TypeError, match="multiple values for argument 'gain'"):
        launch(np.zeros(1), 2.0, gain=1.0)
    with pytest.raises(TypeError, match="missing a required argument: 'x'"):
        launch(gain=1.0)
