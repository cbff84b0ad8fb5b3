-- Waiting lists and raffles. `entry_no` counts a sale's entries by arrival, from 0.
CREATE TABLE IF NOT EXISTS entries (
    tenant VARCHAR(64) NOT NULL,
    sale_id VARCHAR(64) NOT NULL,
    created_at DATETIME(3) NOT NULL,
    entry_no BIGINT NOT NULL,
    user_id VARCHAR(128) NOT NULL,
    variant VARCHAR(64),
    quantity INT NOT NULL,
    status VARCHAR(16) NOT NULL,
    order_no VARCHAR(28),
    updated_at DATETIME(3) NOT NULL,
    version BIGINT NOT NULL,
    PRIMARY KEY (tenant, sale_id, created_at, entry_no),
    KEY entries_by_status (tenant, sale_id, status, created_at),
    KEY entries_by_user (tenant, sale_id, user_id, created_at)
) ENGINE = InnoDB CHARACTER SET utf8mb4
    /*!80017 COLLATE utf8mb4_0900_bin */ /*M! COLLATE utf8mb4_nopad_bin */;
