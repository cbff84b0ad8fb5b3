-- Variants that share their group's stock have the same `counter`, so it is no longer the key.
-- `variant_no` numbers a sale's variants in the order of its settings, from 0.

-- Fails, and thereby skips the rest, if `project --rebuild` reruns this on the new table.
ALTER TABLE variants ADD COLUMN variant_no INTEGER;

-- Renaming a table would rewrite or invalidate users' views, so the rows are copied twice.
CREATE TABLE variants_before_migration AS SELECT * FROM variants;
DROP TABLE variants;
CREATE TABLE variants (
    tenant TEXT NOT NULL,
    sale_id TEXT NOT NULL,
    counter INTEGER NOT NULL,
    variant TEXT NOT NULL,
    price TEXT,
    version INTEGER NOT NULL,
    variant_no INTEGER NOT NULL,
    group_id TEXT,
    max_units INTEGER,
    variant_name TEXT,
    variant_product TEXT,
    variant_starts_at TEXT,
    variant_ends_at TEXT,
    variant_paused INTEGER NOT NULL,
    variant_limit_per_user INTEGER,
    PRIMARY KEY (tenant, sale_id, variant)
) WITHOUT ROWID;
CREATE INDEX variants_by_counter ON variants (tenant, sale_id, counter);
INSERT INTO variants (tenant, sale_id, counter, variant, price, version, variant_no, variant_paused)
SELECT tenant, sale_id, counter, variant, price, version, counter, 0 FROM variants_before_migration;
DROP TABLE variants_before_migration;
