"""SQL for sign-in links, sign-ins and bearer tokens. Each is known only by its secret's digest."""

from actlatch.store.base import Transaction
from actlatch.store.row_checks import checked, kinds

_NAME = kinds(str)


def add(tx: Transaction, digest: str, kind: str, name: str, lasts_s: float | None) -> None:
    """Add a login, and clear away those that have expired."""
    tx.execute("DELETE FROM logins WHERE expires_at <= ?", (tx.now,))
    tx.execute(
        "INSERT INTO logins (digest, kind, name, created_at, expires_at) VALUES (?, ?, ?, ?, ?)",
        (digest, kind, name, tx.now, None if lasts_s is None else tx.now + lasts_s),
    )


def name_of(tx: Transaction, digest: str, kind: str) -> str | None:
    row = tx.execute(
        "SELECT name FROM logins "
        "WHERE digest = ? AND kind = ? AND (expires_at IS NULL OR expires_at > ?)",
        (digest, kind, tx.now),
    ).fetchone()
    return None if row is None else str(checked("a login", row, _NAME)[0])


def remove(tx: Transaction, digest: str, kind: str) -> bool:
    """Whether it was there. Of racing transactions, only one is told so."""
    sql = "DELETE FROM logins WHERE digest = ? AND kind = ?"
    return tx.execute(sql, (digest, kind)).rowcount == 1


def remove_all_of(tx: Transaction, name: str) -> int:
    sql = "DELETE FROM logins WHERE name = ? AND (expires_at IS NULL OR expires_at > ?)"
    return tx.execute(sql, (name, tx.now)).rowcount


def last_address(tx: Transaction) -> str | None:
    row = tx.execute("SELECT value FROM meta WHERE name = 'console_address'", ()).fetchone()
    return None if row is None else str(row[0])


def set_last_address(tx: Transaction, address: str) -> None:
    tx.execute("DELETE FROM meta WHERE name = 'console_address'", ())
    tx.execute("INSERT INTO meta VALUES ('console_address', ?)", (address,))
