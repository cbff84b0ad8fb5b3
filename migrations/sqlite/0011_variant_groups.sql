-- A sale's groups. `counter` is the row of `stock` that its variants share, if it has stock.
CREATE TABLE IF NOT EXISTS variant_groups (
    tenant TEXT NOT NULL,
    sale_id TEXT NOT NULL,
    group_id TEXT NOT NULL,
    group_no INTEGER NOT NULL,
    counter INTEGER,
    name TEXT,
    product TEXT,
    starts_at TEXT,
    ends_at TEXT,
    paused INTEGER NOT NULL,
    limit_per_user INTEGER,
    version INTEGER NOT NULL,
    PRIMARY KEY (tenant, sale_id, group_id)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS variant_groups_by_counter ON variant_groups (tenant, sale_id, counter);
