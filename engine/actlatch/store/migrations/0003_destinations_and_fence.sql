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
