"""Read discrete networks from BIF and XMLBIF, with pgmpy's parsers."""

import re
import warnings
from collections import Counter
from collections.abc import Iterable
from functools import cache, partial
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

from graphirl.bn import HybridNetwork, from_pgmpy
from graphirl.errors import DataError, FileError, ModelError, offenders
from graphirl.io._files import PathLike, cause, format_suffix, naming, reading

NETWORK_FORMATS = {".bif": "BIF", ".xmlbif": "XMLBIF", ".bifxml": "XMLBIF", ".xml": "XMLBIF"}
# The parsers validate little, so a bad file fails wherever it first trips them.
_PARSER_FAILURES = (AttributeError, LookupError, MemoryError, ParseError, TypeError, ValueError)


def read_network(path: PathLike, *, encoding: str = "utf-8", **settings: Any) -> HybridNetwork:
    """Read a discrete Bayesian network from BIF or XMLBIF; either may be gzipped.

    Variables and states are text, in the file's order. Nothing in the file is run as code.

    Parameters
    ----------
    path : path
        A name that ends in ``.bif``, or for XMLBIF in ``.xmlbif``, ``.bifxml`` or ``.xml``.
    encoding : str
        The encoding of a BIF file. An XML file declares its own.
    **settings
        The options of `bn.HybridNetwork`, such as ``order`` and ``memory_limit``.

    Raises
    ------
    FileError
        If the file cannot be read or parsed.
    DataError or ModelError
        If what it describes is not a valid network.
    """
    file = Path(path)
    if (form := NETWORK_FORMATS.get(format_suffix(file))) is None:
        raise FileError(
            f"cannot read {path}: a network's file ends in {offenders(list(NETWORK_FORMATS))}"
        )
    try:
        with naming(path):
            model = _parse_bif(file, encoding) if form == "BIF" else _parse_xmlbif(file)
    except DataError:
        raise
    except UnicodeError as error:
        raise FileError(f"{path} is not {encoding} text; name its encoding=") from error
    except _PARSER_FAILURES as error:
        detail = f"{error} is not declared" if isinstance(error, KeyError) else cause(error)
        raise FileError(f"cannot read {path} as {form}: {detail}") from error
    try:
        return from_pgmpy(model, **settings)
    except ModelError as error:
        raise ModelError(f"{path}: {error}") from error


def _readers() -> Any:
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # about its own parts
        from pgmpy import readwrite
    return readwrite


@cache
def _bif_reader() -> Any:
    """pgmpy's reader, made to build its grammars once: they take a second, whatever the file."""
    base = _readers().BIFReader
    grammars = {
        name: staticmethod(cache(partial(getattr(base, name), None)))
        for name in ("get_variable_grammar", "get_probability_grammar")
    }
    return type("BIFReader", (base,), grammars)


def _parse_bif(path: Path, encoding: str) -> Any:
    with reading(path, "rt", encoding) as stream:
        text = stream.read()
    # pgmpy sees the end of a block only where a line ends straight after the brace.
    text = re.sub(r"\}(?=\s*(?:$|//|/\*|variable\b|probability\b))", "}\n", text)
    try:
        reader = _bif_reader()(string=text + "\n")
    except (AttributeError, IndexError, TypeError, ValueError) as error:
        raise ValueError(
            "a block is malformed. Look for an undeclared state, a row of the wrong length, or a "
            f"'default' row, which is not supported (pgmpy: {cause(error)})"
        ) from error
    tables = re.findall(r"\bprobability\s*\(\s*([^|)]*?)\s*[|)]", reader.network)
    _check_names(reader.variable_names, tables)
    # Rows that the file leaves out are zeros, which take no memory until the model copies them.
    if short := [v for v, table in reader.variable_cpds.items() if table.size > len(text)]:
        raise DataError(f"the table of {offenders(short)} lacks most of its rows")
    return reader.get_model()


def _parse_xmlbif(path: Path) -> Any:
    with reading(path) as stream:
        try:
            reader = _readers().XMLBIFReader(stream)
        except AttributeError as error:
            raise ValueError("a NETWORK, NAME, FOR or TABLE element is missing or empty") from error
    _check_names(reader.variables, [name.text for name in reader.network.findall("DEFINITION/FOR")])
    reader.variable_property = {}  # free text, which pgmpy takes to be "name = value"
    return reader.get_model()


def _check_names(variables: list[str], tables: Iterable[str]) -> None:
    if not variables:
        raise DataError("it declares no variables")
    for names, what in ((variables, "declaration"), (tables, "table")):
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise DataError(f"there is more than one {what} of {offenders(repeated)}")
