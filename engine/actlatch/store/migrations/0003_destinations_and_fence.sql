-- A digest of where a held payload is to go. One that an older release held has none.
ALTER TABLE held_payloads ADD COLUMN destination TEXT;

-- The store format of the release that wrote the row. Each run adds its row before it can send, so
-- a trigger on this column stops the workers of older releases.
ALTER TABLE ledger ADD COLUMN format INTEGER;

-- For stop_on_unknown: unknowns by their recipient's digest. Those with several are under ''.
CREATE INDEX actions_unknown ON actions
    (space, (CASE WHEN length(recipients) > 20 THEN '' ELSE recipients END))
    WHERE state = 'unknown';

-- Kept totals are worked out again, since a budget also counts amounts that only the ledger has.
DELETE FROM windows WHERE field <> '';

-- For settling doubt. `StoredAction` says what each column means.
ALTER TABLE actions ADD COLUMN route TEXT;
ALTER TABLE actions ADD COLUMN resends INTEGER NOT NULL DEFAULT 0;
ALTER TABLE actions ADD COLUMN first_sent_at REAL;
ALTER TABLE actions ADD COLUMN call_ended_at REAL;
ALTER TABLE actions ADD COLUMN kept_until REAL;
ALTER TABLE actions ADD COLUMN retry_at REAL;

-- What `keep_payload` keeps. It is no approval, so it is apart from `held_payloads`.
CREATE TABLE kept_payloads (
    action INTEGER PRIMARY KEY,
    payload TEXT NOT NULL,
    revivable INTEGER NOT NULL,
    destination TEXT
);
