import pytest

from browser.site import Site
from chromium import browser  # noqa: F401


@pytest.fixture(params=["http", "https"])
def site(request):
    with Site(tls=request.param == "https") as site:
        yield site
