-- One row per refund. `refund_no` counts an order's refunds, from 0.
CREATE TABLE IF NOT EXISTS refunds (
    order_no TEXT NOT NULL,
    refund_no INTEGER NOT NULL,
    tenant TEXT NOT NULL,
    sale_id TEXT NOT NULL,
    user_id TEXT NOT NULL,
    refund_id TEXT,
    quantity INTEGER NOT NULL,
    amount TEXT NOT NULL,
    currency TEXT NOT NULL,
    restock INTEGER NOT NULL,
    created_at TEXT NOT NULL,
    PRIMARY KEY (order_no, refund_no)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS refunds_by_time ON refunds (tenant, created_at);
CREATE INDEX IF NOT EXISTS refunds_by_sale ON refunds (tenant, sale_id, created_at);
