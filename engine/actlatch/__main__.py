"""`python -m actlatch`."""

import sys

from actlatch.cli import main

if __name__ == "__main__":
    sys.exit(main())
