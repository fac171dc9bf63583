import csv
import gzip

import duckdb
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphirl.errors import DataError, FileError, ModelError
from graphirl.io import read_table, write_table

COLUMNS = {"stop": "text", "length": "number"}
CLEAN = {"stop": ["007", "NA", "12.0", "t"], "length": [1.5, 2.0, 1250.25, -3.0]}
BODY = "007,1.5\nNA,2\n12.0,1250.25\nt,-3\n"
EUROPEAN = "007;1,5\nNA;2\n12.0;1.250,25\nt;−3\n"


@pytest.fixture
def read(tmp_path):
    def read(text, columns=COLUMNS, name="table.csv", **options):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_table(tmp_path / name, columns, **options)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "stop,length\n" + BODY,
        "\ufeffStop , LENGTH\r\n" + BODY.replace("\n", "\r\n"),
        "stop,length\r" + BODY.replace("\n", "\r\n", 1),
        "stop\tlength\n" + BODY.replace(",", "\t"),
        "stop;length\n" + EUROPEAN,
        "Stops, with lengths, 2024\n\nstop;length\n" + EUROPEAN,
        "sep=;\nstop;length\n" + EUROPEAN,
        "\n,\nstop,length\n\n,\n  \n" + BODY + ",\n\n",
        "stop,length,\n" + BODY.replace("\n", ",\n"),
        '"stop", "length"\n"007", "1.5"\nNA, 2\n12.0,"1,250.25"\n t ,-3',
    ],
)
def test_every_spelling_gives_the_clean_table(read, text):
    assert read(text).to_dict("list") == CLEAN


def test_gzip_encodings_and_odd_file_names(read):
    text = "stop,length\n" + BODY
    assert read(gzip.compress(text.encode()), name="it's [1]*.CSV.GZ").to_dict("list") == CLEAN
    assert read(text.encode("utf-16"), encoding="utf-16").to_dict("list") == CLEAN
    with pytest.raises(FileError, match="--encoding"):
        read("stop,length\ncafé,1\n".encode("cp1252"))


def test_parquet(tmp_path):
    when = pd.to_datetime(["2024-01-31 08:30:00+01:00"] * 4)
    duckdb.from_df(pd.DataFrame(CLEAN).assign(When=when)).write_parquet(str(tmp_path / "a.parquet"))
    path = (tmp_path / "a.parquet").rename(tmp_path / "a[1].parquet")
    table = read_table(path, COLUMNS | {"when": "time"})
    assert table.to_dict("list") == CLEAN | {"when": list(when)}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("stop,length\n", "no rows"),
        ("stop,size\na,1\n", "no column 'length'; the header has 'stop', 'size'"),
        ("stop,length,Length\na,1,2\n", "more than one column"),
        ("title\nstop,length\na,1\nb,2,3\nc,4,5\n", "line 4 has more cells"),
        ("stop,length,\na,1,5\n", "no name"),
        ("stop,length\na,1\nb\n", "'length', row 2: the cell is empty"),
        ("stop,length\na,1\nb,many\nc,NaN\n", r"row 2 \(and 1 more row\): 'many'"),
        ("stop,length\na,1\nstop,length\n", "row 2 repeats the header"),
        ('stop,length\n"a,1\nb,2\n', "quote"),
        ('stop,length\nz,0\n"a,1\nb,2\n', "quote"),
        ('stop,length\nz,0\n"a"a,1\nb,2\n', "quote"),
        ("stop;length\na;1,234\n", "--decimal"),
        ("stop;length\na;1.234\n", "--decimal"),
        ("stop;length\na;1,5\nb;1.5\n", "not a number"),
    ],
)
def test_bad_tables_name_the_file_and_the_cause(read, text, message):
    with pytest.raises(DataError, match=f"table.csv: .*{message}"):
        read(text)


def test_unreadable_files(read, tmp_path):
    with pytest.raises(FileError, match="No such file"):
        read_table(tmp_path / "absent.csv")
    with pytest.raises(FileError, match="cannot read"):
        read(gzip.compress(BODY.encode() * 100)[:-9], name="cut.csv.gz")
    with pytest.raises(FileError, match="cannot read"):
        read(BODY, name="text.parquet")
    with pytest.raises(ModelError, match="kind"):
        read(BODY, {"stop": "word"})


@pytest.mark.parametrize(("decimal", "length"), [(".", 1234), (",", 1.234)])
def test_the_caller_settles_the_decimal_mark(read, decimal, length):
    assert read("stop;length\na;1,234\n", decimal=decimal)["length"][0] == length


@pytest.mark.parametrize(
    ("cell", "time"),
    [
        ("1706686200123456789", 1706686200123456789),
        ("0,5", 0.5),
        ("2024-01-31T08:30:00+01:00", pd.Timestamp("2024-01-31 07:30Z")),
        ("2024-01-31 08:30:00,25Z", pd.Timestamp("2024-01-31 08:30:00.25Z")),
        ("Wed, 31 Jan 2024 08:30:00 GMT+0100", pd.Timestamp("2024-01-31 07:30Z")),
        ("31.01.2024 08:30", pd.Timestamp("2024-01-31 08:30")),
        ("1/31/24 8:30 PM", pd.Timestamp("2024-01-31 20:30")),
        ("2024/01/02", pd.Timestamp("2024-01-02")),
        ("January 31, 2024", pd.Timestamp("2024-01-31")),
    ],
)
def test_times(read, cell, time):
    assert read(f"id;time\na;{cell}\n", {"time": "time"})["time"][0] == time


def test_one_date_settles_the_order_or_else_the_caller_does(read):
    def first(cells, **options):
        return read("time\n" + "\n".join(cells), {"time": "time"}, **options)["time"][0]

    assert first(["01/02/2024", "13/02/2024"]) == pd.Timestamp("2024-02-01")
    assert first(["01/02/2024", "01/13/2024"]) == pd.Timestamp("2024-01-02")
    assert first(["01/02/2024"], date_order="dmy") == pd.Timestamp("2024-02-01")
    for cells, options, message in [
        (["01/02/2024"], {}, "--date-order"),
        (["13/02/2024"], {"date_order": "mdy"}, "order mdy"),
        (["2024-01-01 10:00Z", "2024-01-01 11:00"], {}, "row 2.*no time zone"),
        (["10:30"], {}, "not a date"),
        (["2024-01-01", "now"], {}, "row 2.*not a date"),
    ]:
        with pytest.raises(DataError, match=message):
            first(cells, **options)


def test_a_general_table_with_missing_cells(read):
    table = read("Survey;;\nage;job;zip\n39;*;007\n*;NA;12\n4,5;;3\n", None, missing="*")
    assert table["age"].fillna(-1).tolist() == [39, -1, 4.5]
    assert table["job"].fillna("?").tolist() == ["?", "NA", "?"]
    assert table["zip"].tolist() == ["007", "12", "3"]


labels = st.text("ab,;|'\"#\\\n é東", min_size=1).filter(lambda text: text == text.strip())


@given(st.lists(st.tuples(labels, st.floats(allow_nan=False, allow_infinity=False)), min_size=1))
def test_reads_back_what_the_csv_module_wrote(tmp_path_factory, rows):
    path = tmp_path_factory.mktemp("tables") / "table.csv"
    with path.open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream).writerows([COLUMNS, *rows])
    assert list(read_table(path, COLUMNS).itertuples(index=False, name=None)) == rows


def test_agrees_with_pandas_on_public_data(public_data):
    path = public_data / "tables" / "adult.tsv.gz"
    expected = pd.read_csv(path, sep="\t", na_values="*")
    pd.testing.assert_frame_equal(read_table(path, missing="*"), expected)


def test_written_labels_stay_text(tmp_path):
    states = pd.Index(["=A1", "@home", "-x", "-4", (0, 1), 'a,"b"'], name="state")
    write_table(pd.DataFrame({"+group": -0.1}, index=states), tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(newline="") as stream:
        first, second = zip(*csv.reader(stream), strict=True)
    assert first == ("state", "'=A1", "'@home", "'-x", "-4", "(0, 1)", 'a,"b"')
    assert second == ("'+group", *["-0.1"] * 6)


def test_a_written_table_has_the_format_of_its_name(tmp_path):
    table = pd.DataFrame(CLEAN)
    write_table(table, tmp_path / "t.tsv.gz")
    assert gzip.decompress((tmp_path / "t.tsv.gz").read_bytes()).startswith(b"stop\tlength")
    with pytest.raises(FileError, match="CSV or TSV"):
        write_table(table, tmp_path / "t.parquet")
