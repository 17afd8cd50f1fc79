"""Which changes of the options make another destination, for which an approval does not hold."""

import json

import pytest

from actlatch import Policy
from actlatch.run.route import destination


def place(adapter, **options):
    lines = "".join(f"{key} = {json.dumps(value)}\n" for key, value in options.items())
    text = f'[operations.pay]\nadapter = "{adapter}"\n[operations.pay.options]\n{lines}'
    return destination(Policy.parse(text).operations["pay"], resolved=True)


def places_by_query(adapter, name):
    return {place(adapter, url=f"https://example.com/pay?{name}={value}") for value in "ab"}


@pytest.mark.parametrize("adapter", ["http", "browser"])
def test_a_query_field_that_only_resembles_a_credential_is_part_of_the_destination(adapter):
    names = ["company_code", "companyCode", "assignee", "author", "passenger", "project_key"]
    names += ["monkey", "zipcode", "token_id", "auth_user", "code2"]
    assert [name for name in names if len(places_by_query(adapter, name)) != 2] == []


@pytest.mark.parametrize("adapter", ["http", "browser"])
def test_a_credential_in_the_query_is_no_part_of_the_destination(adapter):
    names = ["key", "code", "api_key", "apiKey", "APIKEY", "access_token", "accessToken", "sig"]
    names += ["X-Amz-Signature", "client_secret", "password", "subscription-key"]
    assert [name for name in names if len(places_by_query(adapter, name)) != 1] == []


def test_the_same_command_in_another_folder_is_another_destination(tmp_path, monkeypatch):
    places = []
    for name in ("ours", "theirs", "ours"):
        (tmp_path / name).mkdir(exist_ok=True)
        monkeypatch.chdir(tmp_path / name)
        places.append(place("command", argv=["./pay.sh"]))
    assert places[0] == places[2] != places[1]


def test_only_the_credential_in_an_argument_is_left_out_of_the_destination(monkeypatch):
    def pay(bank, token):
        monkeypatch.setenv("BANK", bank)
        monkeypatch.setenv("TOKEN", token)
        return place("command", argv=["curl", "${BANK}/pay?t=${TOKEN}"])

    assert pay("ours", "old") == pay("ours", "new") != pay("theirs", "old")
