import pytest

from sixnd.errors import InputError
from sixnd.tables import MAX_ROWS, Column, parse_table, read_table
from sixnd.units import BYTES, COUNT, MIB

COLUMNS = [Column("params", ["model size"]), Column("loss"), Column("notes", required=False)]


def parse(text):
    return parse_table(text, COLUMNS, "runs.csv")


def values(table):
    return [(row.number("params", COUNT), row.number("loss")) for row in table]


@pytest.mark.parametrize(
    "text",
    [
        "params,loss\n1300000000,2.5\n70000000,3.125\n",
        "Loss;Model Size\n2,5;1,3B\n3,125;70M\n",
        "params;loss\n1.300.000.000;2,5\n70.000.000;3,125",
        "params;loss\n1\u202f300\u202f000\u202f000;2,5\n70'000'000;3,125",
        "params\tloss\n1.3E+09\t2.5\n7.0E+07\t3.125\n",
        'params,loss\n"1,300,000,000",2.5\n"7,00,00,000",3.125\n',
        'params,loss\n"1,300E+09","2,5"\n70 M,"3,125"\n',
        "sep=:\nparams:loss\n1.3B:2.5\n70M:3.125\n",
        'Our "small runs, March\n\n,,\n PARAMS , Loss ,\n1.3B, 2.5,\n,,\n70M, 3.125,\n',
        "params,loss\n1.3B,2.5\nparams,loss\n70M,3.125\nTotal,5.625\n\nSource: ours, in 2026, a, b",
        '# params,loss\n1.3B,2.5\n#2B,9\n\'70M,="3.125"\n',
        "params_b,loss\n1.3,2.5\n0.07,3.125\n",
        "Params (billions),Loss [nats]\n1.3,2.5\n70M,3.125\n",
        'run,"Model\nsize",loss\n#1,1.3B,2.5\n#2,70M,3.125\n',
        "| params | loss |\n|---|--:|\n| 1.3B | 2.5 |\n| 70M | 3.125 |\n",
    ],
)
def test_every_spelling_reads_like_the_clean_file(text):
    assert values(parse(text)) == [(1.3e9, 2.5), (70e6, 3.125)]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_windows_files(tmp_path, encoding):
    path = tmp_path / "runs.csv"
    path.write_bytes("params;loss;notes\r\n1,3B;2,5;caf\xe9\r\n".encode(encoding))
    [row] = read_table(path, COLUMNS)
    assert (row.number("params", COUNT), row.text("notes")) == (1.3e9, "caf\xe9")


def test_rows_know_their_line_and_skipped_lines_are_listed():
    table = parse('Title\nparams,loss,notes\n1B,2,"two, or\nthree"\n\nSecond try\n2B,3\n')
    assert [(row.line, row.text("notes")) for row in table] == [(3, "two, or\nthree"), (7, "")]
    assert table.skipped == [6]


@pytest.mark.parametrize("text", ["params;loss\n1.3B;2,345\n", 'params,loss\n1B,"2,345"\n'])
def test_an_ambiguous_cell_names_line_value_and_fix(text):
    [row] = parse(text)
    with pytest.raises(InputError, match=r"line 2.*'2,345' could mean 2\.345 or 2345\. Write"):
        row.number("loss")
    with pytest.raises(InputError, match="could mean"):
        row.number("loss", low=100)
    assert row.number("loss", high=100) == 2.345


def test_limits_never_overrule_a_decimal_mark_that_the_file_proves():
    first, _ = parse("params;loss\n1B;2.345\n2B;2.5\n")
    with pytest.raises(InputError, match="below the limit of 100"):
        first.number("loss", low=100)


def test_other_columns_blanks_switches_and_units_in_the_header():
    text = "params,loss,memory.total [MiB],ok,gone\n1B,N/A,81559,TRUE,\n1B,2,1 MiB,0.0,\n"
    first, second = parse(text)
    assert first.optional_number("loss") is first.optional_number("notes") is None
    assert [row.number("memory.total [MiB]", BYTES) for row in (first, second)] == [
        81559 * MIB,
        MIB,
    ]
    assert (first.switch("ok"), second.switch("ok"), first.switch("gone")) == (True, False, None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("params,los\n1B,2\n", "line 1: the header has no column named loss. Did you mean los"),
        ("1B,2\n", "needs a header row that names these columns: params, loss"),
        ("params,loss\n", "no rows"),
        ("params,loss\n1,3B,2,5\n", "line 2: has 4 cells, but the header has 2"),
        ('params,loss,notes\n1B,2,"oops\n2B,3,\n', "line 2: a quote is never closed"),
        ("params,loss,Loss\n1B,2,3\n", "'loss' and 'Loss' could both be loss"),
        ("params,loss\n1B,2\n2B\n", "line 3, column 'loss': has no value"),
        ("params,loss\n#REF!,2\n", "line 2, column 'params': cannot read '#REF!'"),
        ("params,loss\n1B,1.2.3\n", "cannot read '1.2.3'"),
        ("params,loss\n" + "1,2\n" * (2 * MAX_ROWS), "limit of 200,000 rows"),
    ],
    ids=lambda text: text[:30],
)
def test_errors_name_their_cause(text, message):
    with pytest.raises(InputError, match=message):
        values(parse(text))
