-- A sale's current settings. Its units are in `stock`.
CREATE TABLE IF NOT EXISTS sales (
    tenant VARCHAR(64) NOT NULL,
    sale_id VARCHAR(64) NOT NULL,
    name VARCHAR(200) NOT NULL,
    price DECIMAL(23, 4) NOT NULL,
    currency CHAR(3) NOT NULL,
    product TEXT,
    starts_at DATETIME(3),
    ends_at DATETIME(3),
    paused BOOLEAN NOT NULL,
    limit_per_user INT,
    hold_seconds INT,
    max_abandoned INT,
    rate_limit_requests INT,
    rate_limit_per_seconds INT,
    public BOOLEAN NOT NULL,
    gated BOOLEAN NOT NULL,
    waitlist BOOLEAN NOT NULL,
    offer_seconds INT NOT NULL,
    draws_at DATETIME(3),
    revision INT NOT NULL,
    created_at DATETIME(3) NOT NULL,
    updated_at DATETIME(3) NOT NULL,
    version BIGINT NOT NULL,
    PRIMARY KEY (tenant, sale_id),
    KEY sales_by_time (tenant, created_at)
) ENGINE = InnoDB CHARACTER SET utf8mb4
    /*!80017 COLLATE utf8mb4_0900_bin */ /*M! COLLATE utf8mb4_nopad_bin */;
