CREATE TABLE IF NOT EXISTS payments (
    order_no VARCHAR(28) NOT NULL,
    payment_id VARCHAR(128) NOT NULL,
    tenant VARCHAR(64) NOT NULL,
    sale_id VARCHAR(64) NOT NULL,
    amount DECIMAL(23, 4) NOT NULL,
    currency CHAR(3) NOT NULL,
    outcome VARCHAR(16) NOT NULL,
    reason VARCHAR(16),
    received_at DATETIME(3) NOT NULL,
    settled_at DATETIME(3),
    version BIGINT NOT NULL,
    PRIMARY KEY (order_no, payment_id),
    KEY payments_by_time (tenant, received_at),
    KEY payments_by_outcome (tenant, outcome, received_at)
) ENGINE = InnoDB CHARACTER SET utf8mb4
    /*!80017 COLLATE utf8mb4_0900_bin */ /*M! COLLATE utf8mb4_nopad_bin */;
