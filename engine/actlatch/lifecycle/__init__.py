"""The table, the guards and the machine, without I/O. Private."""
