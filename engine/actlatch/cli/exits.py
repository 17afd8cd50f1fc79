"""The exit codes. From `SIGNALLED` on, each is what a shell reports for that signal."""

OK = 0
NOT_ALL_WELL = 1
BAD_CALL = 2
UNKNOWN = 3
SIGNALLED = 128
INTERRUPTED = 130
OUTPUT_CLOSED = 141
