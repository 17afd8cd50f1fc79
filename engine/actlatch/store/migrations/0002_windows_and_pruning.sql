-- The total of a busy limit's window, so that judging it does not read every submission in it.
-- `total` is the decimal sum of the counted rows of `usage` after `since`. An empty `field` counts.
CREATE TABLE windows (
    space TEXT NOT NULL,
    operation TEXT NOT NULL,
    scope TEXT NOT NULL,
    per REAL NOT NULL,
    field TEXT NOT NULL,
    since REAL NOT NULL,
    total TEXT NOT NULL,
    PRIMARY KEY (space, operation, scope, per, field)
) WITHOUT ROWID;

-- The state in which an action's history was pruned, and from which any later one starts.
ALTER TABLE actions ADD COLUMN pruned_in TEXT;
