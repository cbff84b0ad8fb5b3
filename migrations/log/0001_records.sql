CREATE TABLE records (
    -- partition * 2^48 + offset. One tree holds the log, so a commit touches the fewest pages.
    address INTEGER PRIMARY KEY,
    bytes BLOB NOT NULL
) STRICT;
