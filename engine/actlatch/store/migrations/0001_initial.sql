-- Times are seconds since the epoch. `space` is live or mock.

CREATE TABLE meta (
    name TEXT PRIMARY KEY,
    value TEXT NOT NULL
) WITHOUT ROWID;

CREATE TABLE actions (
    seq INTEGER PRIMARY KEY,
    space TEXT NOT NULL,
    id TEXT NOT NULL,
    operation TEXT NOT NULL,
    target TEXT NOT NULL,
    fingerprint BLOB NOT NULL,
    created_at REAL NOT NULL,
    state TEXT NOT NULL,
    updated_at REAL NOT NULL,
    reason TEXT,
    code TEXT,
    mark TEXT,
    token TEXT,
    leased_at REAL,
    lease_until REAL,
    ledger_seq INTEGER,
    caller TEXT,
    recipients TEXT NOT NULL,
    submissions INTEGER NOT NULL,
    submitted_at REAL,
    expires_at REAL,
    contradicted INTEGER NOT NULL,
    entries INTEGER NOT NULL,
    result TEXT
);
CREATE UNIQUE INDEX actions_by_id ON actions (space, id);
CREATE INDEX actions_unconfirmed ON actions (space, state) WHERE state <> 'confirmed';

CREATE TABLE history (
    action INTEGER NOT NULL,
    n INTEGER NOT NULL,
    at REAL NOT NULL,
    move TEXT NOT NULL,
    source TEXT NOT NULL,
    dest TEXT NOT NULL,
    reason TEXT,
    run_id TEXT,
    actor TEXT,
    note TEXT,
    PRIMARY KEY (action, n)
) WITHOUT ROWID;

CREATE TABLE ledger (
    seq INTEGER PRIMARY KEY,
    run_id TEXT NOT NULL,
    started_at REAL NOT NULL,
    id TEXT NOT NULL,
    operation TEXT NOT NULL,
    adapter TEXT,
    target TEXT NOT NULL,
    mode TEXT NOT NULL,
    policy_digest TEXT NOT NULL,
    fields TEXT NOT NULL,
    shown TEXT,
    ended_at REAL,
    guards TEXT NOT NULL,
    state TEXT NOT NULL,
    reason TEXT,
    code TEXT,
    replayed INTEGER NOT NULL,
    invocations INTEGER NOT NULL,
    side_effects TEXT NOT NULL
);

-- What limits count. A submission has one row for its operation, where `scope` is empty, and one
-- for each recipient's digest.
CREATE TABLE usage (
    space TEXT NOT NULL,
    operation TEXT NOT NULL,
    scope TEXT NOT NULL,
    at REAL NOT NULL,
    action INTEGER NOT NULL,
    submission INTEGER NOT NULL,
    counted INTEGER NOT NULL,
    amounts TEXT,
    PRIMARY KEY (space, operation, scope, at, action, submission)
) WITHOUT ROWID;

CREATE TABLE held_payloads (
    action INTEGER PRIMARY KEY,
    payload TEXT NOT NULL,
    revivable INTEGER NOT NULL
);

-- An empty `operation` pauses everything.
CREATE TABLE pauses (
    seq INTEGER PRIMARY KEY,
    operation TEXT NOT NULL,
    reason TEXT,
    actor TEXT NOT NULL,
    at REAL NOT NULL,
    lifted_by TEXT,
    lifted_at REAL
);
CREATE INDEX pauses_in_force ON pauses (operation) WHERE lifted_at IS NULL;

CREATE TABLE evidence (
    seq INTEGER PRIMARY KEY,
    action INTEGER NOT NULL,
    at REAL NOT NULL,
    kind TEXT NOT NULL,
    note TEXT NOT NULL,
    actor TEXT NOT NULL
);
CREATE INDEX evidence_by_action ON evidence (action);

CREATE TABLE acknowledgements (
    mode TEXT NOT NULL,
    operation TEXT NOT NULL,
    event BLOB NOT NULL,
    at REAL NOT NULL,
    PRIMARY KEY (mode, operation, event)
) WITHOUT ROWID;
