"""The exit codes. The last two are what a shell reports for SIGINT and SIGPIPE."""

OK = 0
NOT_ALL_WELL = 1
BAD_CALL = 2
UNKNOWN = 3
INTERRUPTED = 130
OUTPUT_CLOSED = 141
