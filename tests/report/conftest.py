from support.chromium import browser, page  # noqa: F401
