import gzip
import re
import warnings

import numpy as np
import pytest

from graphirl import GraphIRLError, io
from graphirl.errors import GraphIRLWarning, LimitError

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
    "two_lines.bif": BIF.replace("| rain", "|\n  rain").encode(),
    "default.bif": BIF.replace("(no)", "default").encode(),
    "default_first.bif": BIF.replace("(yes)", "default").encode(),
    "property.bif": BIF.replace("0.1;\n}", "0.1;\n  property was (no) 0.1, 0.1, 0.8;\n}").encode(),
    "link.bif": BIF.replace("yes };", "yes };\n  property at http://a.example/{b};").encode(),
    "label.bif": BIF.replace("yes };", 'yes };\n  label = "Rain?";').encode(),
    "other_case.bif": BIF.replace("| rain", "| RAIN").encode(),
    "titled.bif": f"# the variable lawn\n{BIF}".encode(),
    "javabayes.bif": re.sub(r"\(yes\)[^}]*", "table .6 .1 .3 .2 .1 .7 ;", BIF)
    .replace("lawn | rain", '"lawn" "rain"')
    .replace("no, yes", '"no" "yes"')
    .encode(),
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
    "short.bif": (BIF.replace("0.2, 0.7", "0.9"), "'lawn' has 2 numbers where 3 belong"),
    "word.bif": (BIF.replace("0.7", "high"), "line 13 .*'lawn'"),
    "negative.bif": (BIF.replace("0.8, 0.2", "1.2, -0.2"), "'rain'.*negative"),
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


@pytest.mark.parametrize("name", ["stable2", "default1", "Rain", "property", '"the lawn"', "a.b-c"])
@pytest.mark.parametrize(
    "states", [("(0,1]", "(1, 2]"), ('"a, b"', '"//"'), ("<5", "5 or more"), ("table", "f(x)")]
)
def test_any_names(name, states, tmp_path):
    text = BIF.replace("lawn", name).replace("no", states[0]).replace("yes", states[1])
    (tmp_path / "a.bif").write_text(text, encoding="utf-8")
    found = io.read_network(tmp_path / "a.bif").query("rain", {name.strip('"'): "trempé"})
    assert found.index.tolist() == [state.strip('"') for state in states]
    assert found.tolist() == pytest.approx([8 / 22, 14 / 22])


@pytest.mark.parametrize("row", ["0.333, 0.333, 0.333", "0.33, 0.33, 0.33", ".3334, .3334, .3334"])
def test_rounded_rows_are_rescaled(row, tmp_path):
    (tmp_path / "a.bif").write_text(BIF.replace("0.1, 0.2, 0.7", row), encoding="utf-8")
    found = io.read_network(tmp_path / "a.bif").query("lawn", {"rain": "yes"})
    assert found.tolist() == pytest.approx([1 / 3] * 3)


def test_a_row_given_twice_is_named(tmp_path):
    (tmp_path / "a.bif").write_text(BIF.replace("(no)", "(no) 1, 0, 0; (no)"), encoding="utf-8")
    with pytest.warns(GraphIRLWarning, match=r"'lawn' gives the row \(no\) twice"):
        assert io.read_network(tmp_path / "a.bif").query("lawn", {"rain": "no"})["dry"] < 1


def test_a_default_row_cannot_ask_for_all_memory(tmp_path):
    names = [f"v{n}" for n in range(50)]
    text = "".join(f"variable {name} {{ type discrete [2] {{ a, b }}; }}" for name in names)
    (tmp_path / "a.bif").write_text(f"{text} probability ({' '.join(names)}) {{ default 1 0; }}")
    with pytest.raises(LimitError, match=r"a\.bif: its tables would take"):
        io.read_network(tmp_path / "a.bif")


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
