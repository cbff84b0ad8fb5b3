-- One row per refund. `refund_no` counts an order's refunds, from 0.
CREATE TABLE IF NOT EXISTS refunds (
    order_no VARCHAR(28) NOT NULL,
    refund_no INT NOT NULL,
    tenant VARCHAR(64) NOT NULL,
    sale_id VARCHAR(64) NOT NULL,
    user_id VARCHAR(128) NOT NULL,
    refund_id VARCHAR(128),
    quantity INT NOT NULL,
    amount DECIMAL(23, 4) NOT NULL,
    currency CHAR(3) NOT NULL,
    restock BOOLEAN NOT NULL,
    created_at DATETIME(3) NOT NULL,
    PRIMARY KEY (order_no, refund_no),
    KEY refunds_by_time (tenant, created_at),
    KEY refunds_by_sale (tenant, sale_id, created_at)
) ENGINE = InnoDB CHARACTER SET utf8mb4
    /*!80017 COLLATE utf8mb4_0900_bin */ /*M! COLLATE utf8mb4_nopad_bin */;
