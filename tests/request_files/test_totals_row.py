"""Where every row has the same target, only its content tells a row of totals from a request."""

import pytest

from actlatch import RequestError, read_requests


def read(tmp_path, *rows):
    (tmp_path / "a.csv").write_text("\n".join(["No;Amount", *rows]), encoding="utf-8")
    return read_requests(tmp_path / "a.csv", operation="pay", id="pay:{No}", target="bank")


@pytest.mark.parametrize(
    "rows",
    [
        ("A;12.5", "B;3", "Total;15.50"),
        ("A;1.250,50 €", "B;-0,50 €", "C;", "Summe:;1.250,00 €"),
        ("A;$1,000.25", "B;$2", "GRAND TOTAL;$1,002.25"),
    ],
)
def test_a_last_row_that_is_named_a_total_and_adds_up_is_refused(tmp_path, rows):
    with pytest.raises(RequestError, match=rf"line {len(rows) + 1}: this is a row of totals"):
        read(tmp_path, *rows)


@pytest.mark.parametrize(("last", "warnings"), [("Total;4", 1), ("C;3", 0)])
def test_the_name_or_the_sum_alone_refuses_nothing(tmp_path, caplog, last, warnings):
    assert len(read(tmp_path, "A;1", "B;2", last)) == 3
    assert caplog.text.count("may be a row of totals") == warnings


def test_a_total_that_is_meant_as_a_request_can_be_sent(tmp_path, caplog):
    assert len(read(tmp_path, "A;1", "Total;3", "B;2")) == 3
    (path := tmp_path / "b.csv").write_text("id,target,n\neu,stats,1\nus,stats,2\ntotal,stats,3")
    assert len(read_requests(path, operation="post")) == 3
    assert "may be a row of totals" in caplog.text
    with pytest.raises(RequestError, match="this is a row of totals"):
        read_requests(path, operation="post", target="{id}")
