import gzip
import re
import warnings

import numpy as np
import pytest

from graphirl import GraphIRLError, io

with warnings.catch_warnings(action="ignore"):
    import pyagrum

BIF = """network lawn {
}
variable rain {
  type discrete [ 2 ] { no, yes };
}
variable lawn {
  type discrete [ 3 ] { dry, damp, trempé };
}
probability ( rain ) {
  table 0.8, 0.2;
}
probability ( lawn | rain ) {
  (yes) 0.1, 0.2, 0.7;
  (no) 0.6, 0.3, 0.1;
}
"""
XML = """<?xml version="1.0" encoding="UTF-8"?>
<BIF VERSION="0.3"><NETWORK><NAME>lawn</NAME>
<VARIABLE><NAME>rain</NAME><OUTCOME>no</OUTCOME><OUTCOME>yes</OUTCOME>
<PROPERTY>a remark</PROPERTY></VARIABLE>
<VARIABLE><NAME>lawn</NAME><OUTCOME>dry</OUTCOME><OUTCOME>damp</OUTCOME><OUTCOME>trempé</OUTCOME>
</VARIABLE>
<DEFINITION><FOR>rain</FOR><TABLE>0.8 0.2</TABLE></DEFINITION>
<DEFINITION><FOR>lawn</FOR><GIVEN>rain</GIVEN><TABLE>0.6 0.3 0.1 0.1 0.2 0.7</TABLE></DEFINITION>
</NETWORK></BIF>"""
GOOD = {
    "plain.bif": BIF.encode(),
    "PACKED.BIF.gz": gzip.compress(BIF.encode()),
    "windows.bif": BIF.replace("\n", "\r\n").encode("utf-8-sig"),
    "unended.bif": BIF.strip().encode(),
    "spaces.bif": BIF.replace("\n", "  \n").encode(),
    "comments.bif": BIF.replace("\n", " // a variable {}\n").encode(),
    "one_line.bif": BIF.replace("\n", " ").encode(),
    "plain.xml": XML.encode(),
    "packed.xmlbif.gz": gzip.compress(XML.encode()),
    "latin.bifxml": XML.replace("UTF-8", "ISO-8859-1").encode("latin-1"),
}
BAD = {
    "empty.bif": ("", "declares no variables"),
    "cut.bif": (BIF[:-20], "CPD for 'lawn'"),
    "sum.bif": (BIF.replace("0.7", "0.705"), r"'lawn'.*rain='yes'"),
    "far_sum.bif": (BIF.replace("0.7", "0.9"), r"'lawn'.*rain='yes'"),
    "row.bif": (BIF.replace("(no) 0.6, 0.3, 0.1;", ""), r"'lawn'.*rain='no'"),
    "state.bif": (BIF.replace("(no)", "(never)"), "undeclared state"),
    "parent.bif": (BIF.replace("| rain", "| hose"), "'hose' is not declared"),
    "twice.bif": (BIF + "probability ( rain ) { table 0.5, 0.5; }", "one table of 'rain'"),
    "cycle.xml": (
        XML.replace("<TABLE>0.8 0.2", "<GIVEN>lawn</GIVEN><TABLE>1 0 1 0 1 0"),
        "[Ll]oop|cycle",
    ),
    "cut.xml": (XML[:-20], "as XMLBIF"),
    "other.xml": ("<graphml/>", "NETWORK"),
    "plain.bif.gz": (BIF, "gzip"),
    "lawn.net": (BIF, "ends in '.bif'"),
}


@pytest.mark.parametrize("name", GOOD)
def test_every_form_gives_the_same_network(name, tmp_path):
    (tmp_path / name).write_bytes(GOOD[name])
    posterior = io.read_network(tmp_path / name).query("rain", {"lawn": "trempé"})
    assert posterior.to_dict() == pytest.approx({"no": 8 / 22, "yes": 14 / 22})


@pytest.mark.parametrize("name", BAD)
def test_bad_files_are_named_with_the_cause(name, tmp_path):
    text, message = BAD[name]
    (tmp_path / name).write_text(text, encoding="utf-8")
    with pytest.raises(GraphIRLError, match=message) as caught:
        io.read_network(tmp_path / name)
    assert name in str(caught.value)


def test_another_encoding_has_to_be_named(tmp_path):
    (path := tmp_path / "lawn.bif").write_text(BIF, encoding="latin-1")
    with pytest.raises(GraphIRLError, match="encoding="):
        io.read_network(path)
    assert "trempé" in io.read_network(path, encoding="latin-1").query("lawn")


def test_code_in_a_file_stays_text(tmp_path):
    code = f"open({str(tmp_path / 'ran')!r}, 'w')"
    text = XML.replace("damp", code).replace("a remark", f"position = {code}")
    (tmp_path / "lawn.xml").write_text(text, encoding="utf-8")
    assert code in io.read_network(tmp_path / "lawn.xml").query("lawn")
    text = BIF.replace("yes };", f"yes }};\n  property position = {code};")
    (tmp_path / "lawn.bif").write_text(text, encoding="utf-8")
    assert io.read_network(tmp_path / "lawn.bif").variables == ("rain", "lawn")
    assert not (tmp_path / "ran").exists()


def largest_difference(net, oracle, seed):
    """Compare all marginals and ten queries, given a fifth of one sampled row."""
    rng, row = np.random.default_rng(seed), net.sample(1, seed=seed).iloc[0]
    evidence = row.sample(max(len(row) // 5, 2), random_state=seed).to_dict()
    inference = pyagrum.LazyPropagation(oracle)
    inference.setEvidence({v: oracle.variable(v).labels().index(s) for v, s in evidence.items()})
    inference.makeInference()
    found = list(net.marginals(evidence).items())
    assert len(found) == oracle.size() - len(evidence)
    asked = rng.permutation([variable for variable, _ in found])[:10].tolist()
    found += [(variable, net.query(variable, evidence)) for variable in asked]
    return max(
        np.abs(p[list(oracle.variable(v).labels())] - inference.posterior(v).toarray()).max()
        for v, p in found
    )


@pytest.mark.parametrize("suffix", ["bif", "bifxml"])
def test_files_written_by_pyagrum(suffix, tmp_path):
    pyagrum.initRandom(1)
    path = str(tmp_path / f"random.{suffix}")
    pyagrum.saveBN(pyagrum.randomBN(n=12, ratio_arc=1.5, domain_size=4), path)
    assert largest_difference(io.read_network(path), pyagrum.loadBN(path), 0) < 1e-6


def as_pyagrum(text):
    """Build the oracle from the text of a bnlearn file, without pgmpy."""
    oracle = pyagrum.BayesNet()
    for name, states in re.findall(r"variable (\S+) \{\s*type.*?\{ (.*?) \}", text):
        oracle.add(pyagrum.LabelizedVariable(name, name, states.split(", ")))
    for head, body in re.findall(r"probability \( (.*?) \) \{([^}]*)\}", text):
        child, *parents = re.split(r" \| |, ", head)
        for parent in parents:
            oracle.addArc(parent, child)
        for states, numbers in re.findall(r"(?:\((.*)\)|table) (.*);", body):
            place = dict(zip(parents, states.split(", "), strict=False))
            oracle.cpt(child)[place] = [float(number) for number in numbers.split(", ")]
    return oracle


@pytest.mark.parametrize("name", ["asia", "alarm", "hailfinder", "hepar2", "andes", "pigs"])
def test_public_networks_agree_with_pyagrum(name, public_data):
    path = public_data / "networks" / f"{name}.bif.gz"
    net, oracle = io.read_network(path), as_pyagrum(gzip.decompress(path.read_bytes()).decode())
    difference = max(largest_difference(net, oracle, seed) for seed in range(2))
    print(f"{name}: {difference:.1e}")
    assert difference < 1e-6
