CREATE TABLE IF NOT EXISTS orders (
    order_no VARCHAR(28) NOT NULL,
    tenant VARCHAR(64) NOT NULL,
    sale_id VARCHAR(64) NOT NULL,
    variant VARCHAR(64),
    user_id VARCHAR(128) NOT NULL,
    quantity INT NOT NULL,
    unit_price DECIMAL(23, 4) NOT NULL,
    amount DECIMAL(23, 4) NOT NULL,
    currency CHAR(3) NOT NULL,
    revision INT NOT NULL,
    status VARCHAR(16) NOT NULL,
    created_at DATETIME(3) NOT NULL,
    expires_at DATETIME(3),
    paid_at DATETIME(3),
    refunded_at DATETIME(3),
    version BIGINT NOT NULL,
    PRIMARY KEY (order_no),
    KEY orders_by_sale (tenant, sale_id, status, created_at),
    KEY orders_by_user (tenant, user_id, created_at),
    KEY orders_by_status (tenant, status, created_at)
) ENGINE = InnoDB CHARACTER SET utf8mb4
    /*!80017 COLLATE utf8mb4_0900_bin */ /*M! COLLATE utf8mb4_nopad_bin */;
