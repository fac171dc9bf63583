"""What `irl` offers to the other packages of graphirl. None of it is promised to users."""

from graphirl.irl._features import Design
from graphirl.irl._laplace import objective as laplace
from graphirl.irl._laplace.curvature import Curvature
from graphirl.irl._methods import methods_with
from graphirl.irl._traffic import traffic
from graphirl.irl._vb import kernels as vb_kernels

# All but `methods_with` and `traffic` are kernels, which `symbolic` holds to its derivations.
__all__ = ["Curvature", "Design", "laplace", "methods_with", "traffic", "vb_kernels"]
