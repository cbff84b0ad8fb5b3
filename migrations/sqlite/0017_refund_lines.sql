-- The units that a refund returns from each line of its order. A refund of money alone has none.
CREATE TABLE IF NOT EXISTS refund_lines (
    order_no TEXT NOT NULL,
    refund_no INTEGER NOT NULL,
    line_no INTEGER NOT NULL,
    tenant TEXT NOT NULL,
    sale_id TEXT NOT NULL,
    variant TEXT,
    quantity INTEGER NOT NULL,
    PRIMARY KEY (order_no, refund_no, line_no)
) WITHOUT ROWID;
