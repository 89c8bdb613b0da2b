from tests.support_table import PAGE, TABLE, table


def test_the_reference_holds_the_current_support_table():
    assert TABLE.search(PAGE.read_text("utf-8"))[2] == table(), "run python -m tests.support_table"
