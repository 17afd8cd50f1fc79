"""Filling a web form in: `BrowserForm`, and rehearsals."""
