-- One row per movement. `delta` is the change in `available`; the last four columns are the balance
-- after it.
CREATE TABLE IF NOT EXISTS stock_ledger (
    tenant VARCHAR(64) NOT NULL,
    sale_id VARCHAR(64) NOT NULL,
    created_at DATETIME(3) NOT NULL,
    sequence BIGINT NOT NULL,
    counter INT NOT NULL,
    cause VARCHAR(16) NOT NULL,
    order_no VARCHAR(28),
    reason VARCHAR(500),
    quantity BIGINT NOT NULL,
    delta BIGINT NOT NULL,
    total BIGINT NOT NULL,
    available BIGINT NOT NULL,
    reserved BIGINT NOT NULL,
    sold BIGINT NOT NULL,
    PRIMARY KEY (tenant, sale_id, created_at, sequence, counter)
) ENGINE = InnoDB CHARACTER SET utf8mb4
    /*!80017 COLLATE utf8mb4_0900_bin */ /*M! COLLATE utf8mb4_nopad_bin */;
