-- The lines of the orders that have several. The view `order_lines` covers every order.
CREATE TABLE IF NOT EXISTS cart_lines (
    order_no TEXT NOT NULL,
    line_no INTEGER NOT NULL,
    tenant TEXT NOT NULL,
    sale_id TEXT NOT NULL,
    variant TEXT NOT NULL,
    quantity INTEGER NOT NULL,
    unit_price TEXT NOT NULL,
    amount TEXT NOT NULL,
    refunded_quantity INTEGER NOT NULL,
    version INTEGER NOT NULL,
    PRIMARY KEY (order_no, line_no)
) WITHOUT ROWID;
