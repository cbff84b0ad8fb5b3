-- A variant's own units within its group's counter. It has no row until its first order.
CREATE TABLE IF NOT EXISTS variant_stock (
    tenant TEXT NOT NULL,
    sale_id TEXT NOT NULL,
    variant TEXT NOT NULL,
    reserved INTEGER NOT NULL,
    sold INTEGER NOT NULL,
    version INTEGER NOT NULL,
    PRIMARY KEY (tenant, sale_id, variant)
) WITHOUT ROWID;
