"""The code of the how-to on mounting the console, in real FastAPI and Django applications."""

import re
from pathlib import Path

import pytest
from starlette.testclient import TestClient

from support.recipes import block, require, run

pytestmark = pytest.mark.long

PAGE = "host-the-console.md"
DJANGO_PROJECT = """
import django
from django.conf import settings
from django.core.management import call_command
from django.http import HttpResponse
from django.urls import path

settings.configure(
    SECRET_KEY="only for this test",
    ALLOWED_HOSTS=["shop.example.com"],
    ROOT_URLCONF=__name__,
    INSTALLED_APPS=[f"django.contrib.{name}" for name in ("auth", "contenttypes", "sessions")],
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "django.db"}},
)
django.setup()
call_command("migrate", verbosity=0)
urlpatterns = [path("", lambda request: HttpResponse("shop"))]
"""
DJANGO_VISITS = """
from django.contrib.auth.models import User
from django.test import Client
from starlette.testclient import TestClient

def visit(name, path="/ops/"):
    django_client = Client()
    if name:
        django_client.force_login(User.objects.get_or_create(username=name)[0])
    cookies = {key: morsel.value for key, morsel in django_client.cookies.items()}
    with TestClient(application, "https://shop.example.com", cookies=cookies) as client:
        return client.get(path, follow_redirects=False)

print(visit(None, "/").text, *(visit(name).status_code for name in ("ann", "eve", None)))
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("actlatch.toml").write_text(block(PAGE, "toml"))


def test_fastapi_names_the_operator_from_its_session():
    exec(block(PAGE, "python"), recipe := {})

    def status(session):
        async def signed_in(scope, receive, send):
            await recipe["application"]({**scope, "session": session}, receive, send)

        client = TestClient(signed_in, "https://shop.example.com", follow_redirects=False)
        return client.get("/ops/").status_code

    with recipe["engine"]:
        assert [status(each) for each in ({"user": "ann"}, {"user": "eve"}, {})] == [200, 403, 303]


def test_django_names_the_operator_from_its_session():
    require("django")
    text = (Path(__file__).parents[2] / "docs/how-to" / PAGE).read_text(encoding="utf-8")
    recipe = re.findall(r"(?s)```python\n(.*?)```", text)[1]
    Path("shop.py").write_text(DJANGO_PROJECT + recipe + DJANGO_VISITS)
    assert run("shop.py") == "shop 200 403 303\n"
