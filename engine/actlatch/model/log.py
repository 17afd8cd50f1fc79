"""The library's logger, which is silent until the host sets logging up."""

import logging

LOG = logging.getLogger("actlatch")
LOG.addHandler(logging.NullHandler())
