"""How networks, densities and bases are stored: as the arguments of their constructors."""

from typing import Any, NoReturn

from graphirl.bn import HybridNetwork, LearnedNetwork
from graphirl.bn.internal import distribution_of
from graphirl.errors import FileError
from graphirl.io._values import Codec, record
from graphirl.motbf import MOP, MTE, Basis, Cells, Conditional, Density, Hats, Spline
from graphirl.motbf.internal import Nodal


def network_record(cls: type[HybridNetwork], *fields: str) -> Codec:
    """Store a network with these further attributes, each without its leading underscore.

    A subclass's own constructor is not called, so `fields` has to name all that it adds.
    """
    fields = ("_errors", *fields)

    def pack(net: Any) -> dict[str, Any]:
        graph = net.to_networkx()
        for _, attributes in graph.nodes(data=True):
            del attributes["distribution"]
        return {
            "graph": graph,
            "tables": [net.conditional(variable) for variable in graph],
            "order": net._engine.requested_order,
            "memory_limit": net._engine.memory_limit,
            **{name.lstrip("_"): getattr(net, name) for name in fields},
        }

    def unpack(parts: dict[str, Any]) -> HybridNetwork:
        graph, net = parts["graph"], cls.__new__(cls)
        for variable, table in zip(graph, parts["tables"], strict=True):
            graph.nodes[variable]["distribution"] = distribution_of(table)
        HybridNetwork.__init__(net, graph, order=parts["order"], memory_limit=parts["memory_limit"])
        for name in fields:
            setattr(net, name, parts[name.lstrip("_")])
        return net

    return _without_subclasses(Codec(cls, pack, unpack))


def _without_subclasses(codec: Codec) -> Codec:
    """Refuse a subclass, which would come back as its base and might answer differently."""
    return codec._replace(
        pack=lambda value: codec.pack(value) if type(value) is codec.type else _refuse(value)
    )


def _refuse(value: Any) -> NoReturn:
    remedy = (
        "use Spline, MOP or MTE as the basis"
        if isinstance(value, Basis)
        else "save bn.HybridNetwork(net.to_networkx()) instead"
    )
    raise FileError(
        f"cannot save the custom class {type(value).__name__}, since files hold no code; {remedy}"
    )


def _pack_mte(basis: MTE) -> dict[str, Any]:
    # The default rate is exactly one per half domain, which the number may miss by a rounding.
    is_default = basis._unit_rate == 1 and basis.rate == MTE(basis.domain, 1).rate
    return {"domain": basis.domain, "size": basis.size, "rate": None if is_default else basis.rate}


NETWORK_KINDS = {
    "learned_network": network_record(LearnedNetwork, "_report", "_missing"),
    "network": network_record(HybridNetwork),
    "density": record(Density, "basis", "coefficients"),
    "conditional": record(Conditional, "head", "coefficients", "given"),
}

_BASES = {
    "spline": record(Spline, "knots", "degree"),
    "mop": record(MOP, "domain", "size"),
    "mte": Codec(MTE, _pack_mte, lambda parts: MTE(**parts)),
    "nodal": record(Nodal, "breaks", "degree"),
    "cells": Codec(Cells, lambda cells: cells.breaks, Cells),
    "hats": Codec(Hats, lambda hats: hats.breaks, Hats),
}

NETWORK_PARTS = {
    **{tag: _without_subclasses(codec) for tag, codec in _BASES.items()},
    "custom_basis": Codec(Basis, _refuse, _refuse),
}
