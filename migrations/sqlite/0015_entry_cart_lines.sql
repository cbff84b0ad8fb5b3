-- The lines of the entries that have several.
CREATE TABLE IF NOT EXISTS entry_cart_lines (
    tenant TEXT NOT NULL,
    sale_id TEXT NOT NULL,
    entry_no INTEGER NOT NULL,
    line_no INTEGER NOT NULL,
    variant TEXT NOT NULL,
    quantity INTEGER NOT NULL,
    PRIMARY KEY (tenant, sale_id, entry_no, line_no)
) WITHOUT ROWID;
