"""SQL for acknowledged events. Only a digest of each is kept: the source keeps the events."""

from actlatch.store.base import Transaction


def is_acknowledged(tx: Transaction, mode: str, operation: str, digest: bytes) -> bool:
    sql = "SELECT 1 FROM acknowledgements WHERE mode = ? AND operation = ? AND event = ?"
    return tx.execute(sql, (mode, operation, digest)).fetchone() is not None


def acknowledge(tx: Transaction, mode: str, operation: str, digest: bytes) -> None:
    sql = "INSERT INTO acknowledgements VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING"
    tx.execute(sql, (mode, operation, digest, tx.now))
