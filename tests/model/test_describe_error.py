"""Where an exception is said to come from."""

import json
import re

import httpx
import pytest

from actlatch.model.text import describe_error


def mine(call):
    call("http://a:hunter2")


@pytest.mark.parametrize("call", [json.loads, httpx.URL])
def test_an_error_is_described_by_the_users_line_first_and_then_the_librarys(call):
    with pytest.raises((ValueError, httpx.InvalidURL)) as caught:
        mine(call)
    text = describe_error(caught.value)
    assert re.fullmatch(r"\w+ at test_describe_error.py:\d+ in mine, from .*, raised in .*", text)
    assert "hunter2" not in text


def test_an_error_in_installed_code_is_described_by_the_function_first_called():
    with pytest.raises(httpx.InvalidURL) as caught:
        httpx.URL("http://a:b")
    error = caught.value.with_traceback(caught.tb.tb_next)
    assert re.match(r"InvalidURL at _urls.py:\d+ in __init__, raised in ", describe_error(error))
