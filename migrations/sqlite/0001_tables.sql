-- Money is decimal text, and times are UTC text like 2027-03-01 02:00:00.000.

-- A sale's current settings. Its units are in `stock`.
CREATE TABLE IF NOT EXISTS sales (
    tenant TEXT NOT NULL,
    sale_id TEXT NOT NULL,
    name TEXT NOT NULL,
    price TEXT NOT NULL,
    currency TEXT NOT NULL,
    product TEXT,
    starts_at TEXT,
    ends_at TEXT,
    paused INTEGER NOT NULL,
    limit_per_user INTEGER,
    hold_seconds INTEGER,
    max_abandoned INTEGER,
    rate_limit_requests INTEGER,
    rate_limit_per_seconds INTEGER,
    public INTEGER NOT NULL,
    gated INTEGER NOT NULL,
    waitlist INTEGER NOT NULL,
    offer_seconds INTEGER NOT NULL,
    draws_at TEXT,
    revision INTEGER NOT NULL,
    created_at TEXT NOT NULL,
    updated_at TEXT NOT NULL,
    version INTEGER NOT NULL,
    PRIMARY KEY (tenant, sale_id)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS sales_by_time ON sales (tenant, created_at);

-- What each order's snapshot shows: join on tenant, sale_id and revision.
CREATE TABLE IF NOT EXISTS sale_revisions (
    tenant TEXT NOT NULL,
    sale_id TEXT NOT NULL,
    revision INTEGER NOT NULL,
    name TEXT NOT NULL,
    price TEXT NOT NULL,
    currency TEXT NOT NULL,
    product TEXT,
    created_at TEXT NOT NULL,
    PRIMARY KEY (tenant, sale_id, revision)
) WITHOUT ROWID;

-- One row per counter. A plain sale has only counter 0.
CREATE TABLE IF NOT EXISTS stock (
    tenant TEXT NOT NULL,
    sale_id TEXT NOT NULL,
    counter INTEGER NOT NULL,
    total INTEGER NOT NULL,
    available INTEGER NOT NULL,
    reserved INTEGER NOT NULL,
    sold INTEGER NOT NULL,
    version INTEGER NOT NULL,
    PRIMARY KEY (tenant, sale_id, counter)
) WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS orders (
    order_no TEXT NOT NULL,
    tenant TEXT NOT NULL,
    sale_id TEXT NOT NULL,
    variant TEXT,
    user_id TEXT NOT NULL,
    quantity INTEGER NOT NULL,
    unit_price TEXT NOT NULL,
    amount TEXT NOT NULL,
    currency TEXT NOT NULL,
    revision INTEGER NOT NULL,
    status TEXT NOT NULL,
    created_at TEXT NOT NULL,
    expires_at TEXT,
    paid_at TEXT,
    refunded_at TEXT,
    version INTEGER NOT NULL,
    PRIMARY KEY (order_no)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS orders_by_sale ON orders (tenant, sale_id, status, created_at);
CREATE INDEX IF NOT EXISTS orders_by_user ON orders (tenant, user_id, created_at);
CREATE INDEX IF NOT EXISTS orders_by_status ON orders (tenant, status, created_at);

CREATE TABLE IF NOT EXISTS payments (
    order_no TEXT NOT NULL,
    payment_id TEXT NOT NULL,
    tenant TEXT NOT NULL,
    sale_id TEXT NOT NULL,
    amount TEXT NOT NULL,
    currency TEXT NOT NULL,
    outcome TEXT NOT NULL,
    reason TEXT,
    received_at TEXT NOT NULL,
    settled_at TEXT,
    version INTEGER NOT NULL,
    PRIMARY KEY (order_no, payment_id)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS payments_by_time ON payments (tenant, received_at);
CREATE INDEX IF NOT EXISTS payments_by_outcome ON payments (tenant, outcome, received_at);

-- One row per movement. `delta` is the change in `available`; the last four columns are the balance
-- after it.
CREATE TABLE IF NOT EXISTS stock_ledger (
    tenant TEXT NOT NULL,
    sale_id TEXT NOT NULL,
    created_at TEXT NOT NULL,
    sequence INTEGER NOT NULL,
    counter INTEGER NOT NULL,
    cause TEXT NOT NULL,
    order_no TEXT,
    reason TEXT,
    quantity INTEGER NOT NULL,
    delta INTEGER NOT NULL,
    total INTEGER NOT NULL,
    available INTEGER NOT NULL,
    reserved INTEGER NOT NULL,
    sold INTEGER NOT NULL,
    PRIMARY KEY (tenant, sale_id, created_at, sequence, counter)
) WITHOUT ROWID;

-- A sale's variants. Their units are in `stock`; a price of NULL follows the sale's.
CREATE TABLE IF NOT EXISTS variants (
    tenant TEXT NOT NULL,
    sale_id TEXT NOT NULL,
    counter INTEGER NOT NULL,
    variant TEXT NOT NULL,
    price TEXT,
    version INTEGER NOT NULL,
    PRIMARY KEY (tenant, sale_id, counter)
) WITHOUT ROWID;

-- Waiting lists and raffles. `entry_no` counts a sale's entries by arrival, from 0.
CREATE TABLE IF NOT EXISTS entries (
    tenant TEXT NOT NULL,
    sale_id TEXT NOT NULL,
    created_at TEXT NOT NULL,
    entry_no INTEGER NOT NULL,
    user_id TEXT NOT NULL,
    variant TEXT,
    quantity INTEGER NOT NULL,
    status TEXT NOT NULL,
    order_no TEXT,
    updated_at TEXT NOT NULL,
    version INTEGER NOT NULL,
    PRIMARY KEY (tenant, sale_id, created_at, entry_no)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS entries_by_status ON entries (tenant, sale_id, status, created_at);
CREATE INDEX IF NOT EXISTS entries_by_user ON entries (tenant, sale_id, user_id, created_at);

-- One row for each raffle that has been drawn.
CREATE TABLE IF NOT EXISTS raffles (
    tenant TEXT NOT NULL,
    sale_id TEXT NOT NULL,
    seed TEXT NOT NULL,
    drawn_at TEXT NOT NULL,
    PRIMARY KEY (tenant, sale_id)
) WITHOUT ROWID;

-- A prize draw's current settings.
CREATE TABLE IF NOT EXISTS draws (
    tenant TEXT NOT NULL,
    draw_id TEXT NOT NULL,
    name TEXT NOT NULL,
    starts_at TEXT,
    ends_at TEXT,
    paused INTEGER NOT NULL,
    limit_per_user INTEGER,
    rate_limit_requests INTEGER,
    rate_limit_per_seconds INTEGER,
    created_at TEXT NOT NULL,
    updated_at TEXT NOT NULL,
    version INTEGER NOT NULL,
    PRIMARY KEY (tenant, draw_id)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS draws_by_time ON draws (tenant, created_at);

-- A draw's slots. Their units are in `draw_stock`.
CREATE TABLE IF NOT EXISTS draw_slots (
    tenant TEXT NOT NULL,
    draw_id TEXT NOT NULL,
    counter INTEGER NOT NULL,
    machine TEXT,
    slot TEXT NOT NULL,
    prize TEXT NOT NULL,
    weight INTEGER,
    version INTEGER NOT NULL,
    PRIMARY KEY (tenant, draw_id, counter)
) WITHOUT ROWID;

-- One row per slot. `sold` counts the prizes won.
CREATE TABLE IF NOT EXISTS draw_stock (
    tenant TEXT NOT NULL,
    draw_id TEXT NOT NULL,
    counter INTEGER NOT NULL,
    total INTEGER NOT NULL,
    available INTEGER NOT NULL,
    reserved INTEGER NOT NULL,
    sold INTEGER NOT NULL,
    version INTEGER NOT NULL,
    PRIMARY KEY (tenant, draw_id, counter)
) WITHOUT ROWID;

-- One row for each code that has been spent.
CREATE TABLE IF NOT EXISTS draw_results (
    result_no TEXT NOT NULL,
    tenant TEXT NOT NULL,
    draw_id TEXT NOT NULL,
    user_id TEXT NOT NULL,
    machine TEXT,
    slot TEXT NOT NULL,
    prize TEXT NOT NULL,
    status TEXT NOT NULL,
    created_at TEXT NOT NULL,
    updated_at TEXT NOT NULL,
    version INTEGER NOT NULL,
    PRIMARY KEY (result_no)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS results_by_status ON draw_results (tenant, draw_id, status, created_at);
CREATE INDEX IF NOT EXISTS results_by_user ON draw_results (tenant, draw_id, user_id, created_at);

-- Rows that this database rejected, as JSON, with where in the log they came from.
CREATE TABLE IF NOT EXISTS dead_letters (
    id TEXT NOT NULL,
    tenant TEXT NOT NULL,
    table_name TEXT NOT NULL,
    content TEXT NOT NULL,
    error TEXT NOT NULL,
    log_partition INTEGER NOT NULL,
    log_offset INTEGER NOT NULL,
    created_at TEXT NOT NULL,
    PRIMARY KEY (id)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS dead_letters_by_time ON dead_letters (tenant, created_at);

-- How far each partition has been projected. It changes in the same transaction as the rows.
CREATE TABLE IF NOT EXISTS log_positions (
    log_partition INTEGER NOT NULL,
    backend TEXT,
    log_identity INTEGER,
    owner INTEGER,
    next_seq INTEGER NOT NULL DEFAULT 0,
    next_offset INTEGER NOT NULL DEFAULT 0,
    last_checksum INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (log_partition)
) WITHOUT ROWID;
INSERT OR IGNORE INTO log_positions (log_partition)
VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9), (10), (11), (12), (13), (14), (15);
