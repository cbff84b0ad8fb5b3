-- The variants of each revision. `price` is the variant's own, or else the sale's.
CREATE TABLE IF NOT EXISTS variant_revisions (
    tenant TEXT NOT NULL,
    sale_id TEXT NOT NULL,
    revision INTEGER NOT NULL,
    variant TEXT NOT NULL,
    price TEXT NOT NULL,
    name TEXT,
    product TEXT,
    group_id TEXT,
    PRIMARY KEY (tenant, sale_id, revision, variant)
) WITHOUT ROWID;
