-- One row for each raffle that has been drawn.
CREATE TABLE IF NOT EXISTS raffles (
    tenant VARCHAR(64) NOT NULL,
    sale_id VARCHAR(64) NOT NULL,
    seed VARCHAR(64) NOT NULL,
    drawn_at DATETIME(3) NOT NULL,
    PRIMARY KEY (tenant, sale_id)
) ENGINE = InnoDB CHARACTER SET utf8mb4
    /*!80017 COLLATE utf8mb4_0900_bin */ /*M! COLLATE utf8mb4_nopad_bin */;
