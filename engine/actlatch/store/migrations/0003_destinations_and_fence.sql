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
ALTER TABLE actions ADD COLUMN repeatable INTEGER NOT NULL DEFAULT 0;

-- What `keep_payload` keeps. It is no approval, so it is apart from `held_payloads`.
CREATE TABLE kept_payloads (
    action INTEGER PRIMARY KEY,
    payload TEXT NOT NULL,
    revivable INTEGER NOT NULL,
    destination TEXT
);

-- Who asked for a run.
ALTER TABLE ledger ADD COLUMN asked_by TEXT;

-- `hold` is the run that made the hold, and `votes` has its approvers, count and votes, as JSON.
ALTER TABLE held_payloads ADD COLUMN hold TEXT;
ALTER TABLE held_payloads ADD COLUMN votes TEXT;

-- Who asked for an action that was held or run again. They outlast any hold.
CREATE TABLE requesters (
    action INTEGER NOT NULL,
    name TEXT NOT NULL,
    PRIMARY KEY (action, name)
) WITHOUT ROWID;

-- Sign-in links, sign-ins and bearer tokens, each known only by the hash of its secret.
CREATE TABLE logins (
    digest TEXT PRIMARY KEY,
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    created_at REAL NOT NULL,
    expires_at REAL
) WITHOUT ROWID;

-- When a channel was last told of an action, and of which hold or submission.
-- A `channel` is the digest of an alert's URL.
CREATE TABLE alerts (
    channel TEXT NOT NULL,
    action INTEGER NOT NULL,
    subject TEXT NOT NULL,
    sent_at REAL NOT NULL,
    PRIMARY KEY (channel, action)
) WITHOUT ROWID;

-- Who is sending to a channel, and how the last tries went.
CREATE TABLE alert_channels (
    space TEXT NOT NULL,
    channel TEXT NOT NULL,
    token TEXT,
    lease_until REAL,
    tried_at REAL,
    failures INTEGER NOT NULL,
    error TEXT,
    PRIMARY KEY (space, channel)
) WITHOUT ROWID;

-- The last answer of `verify` that settled nothing. Without an `error`, it was "not there".
CREATE TABLE verify_answers (
    action INTEGER PRIMARY KEY,
    submission INTEGER NOT NULL,
    at REAL NOT NULL,
    error TEXT
);

-- Where polling has got to. `source` is a digest of the server and account, `position` the
-- adapter's cursor as JSON, and `found` a digest of what the last poll came to.
CREATE TABLE polls (
    mode TEXT NOT NULL,
    operation TEXT NOT NULL,
    source TEXT NOT NULL,
    position TEXT,
    found TEXT,
    PRIMARY KEY (mode, operation, source)
) WITHOUT ROWID;

-- A dry run looks up the previews of the steps that it requires. The id of a denied request can be
-- too long for an index of PostgreSQL, so this has only its start.
CREATE INDEX ledger_dry_runs ON ledger (substr(id, 1, 200)) WHERE mode = 'dry-run';
