"""Sum or maximise a product of arrays over numbered axes. It knows no variable, label or basis.

None of it is promised to users.
"""

from graphirl.contraction._join_tree import JoinTree
from graphirl.contraction._maximum import Maximiser, Maximum
from graphirl.contraction._orders import cliques, min_fill_order, order_cost
from graphirl.contraction._products import Scope, rescaled
from graphirl.contraction._sparse import Sparse

__all__ = [
    "JoinTree",
    "Maximiser",
    "Maximum",
    "Scope",
    "Sparse",
    "cliques",
    "min_fill_order",
    "order_cost",
    "rescaled",
]
