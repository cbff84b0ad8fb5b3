-- The outbox's positions and dead letters, as JSON.
CREATE TABLE notes (
    key TEXT PRIMARY KEY,
    note TEXT NOT NULL
) STRICT, WITHOUT ROWID;
