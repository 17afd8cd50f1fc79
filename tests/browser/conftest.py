import pytest

from browser.site import Site
from support import chromium
from support.chromium import browser  # noqa: F401


@pytest.fixture(scope="module", autouse=True)
def _cheap_contexts():
    """Each new context would draw the address bar's popups, which takes most of a test's time."""
    off = "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(chromium, "ARGUMENTS", (*chromium.ARGUMENTS, off))
        yield


@pytest.fixture(params=["http", "https"])
def site(request):
    with Site(tls=request.param == "https") as site:
        yield site
