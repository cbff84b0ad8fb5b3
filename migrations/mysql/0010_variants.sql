-- A sale's variants. Their units are in `stock`; a price of NULL follows the sale's.
CREATE TABLE IF NOT EXISTS variants (
    tenant VARCHAR(64) NOT NULL,
    sale_id VARCHAR(64) NOT NULL,
    counter INT NOT NULL,
    variant VARCHAR(64) NOT NULL,
    price DECIMAL(23, 4),
    version BIGINT NOT NULL,
    PRIMARY KEY (tenant, sale_id, counter)
) ENGINE = InnoDB CHARACTER SET utf8mb4
    /*!80017 COLLATE utf8mb4_0900_bin */ /*M! COLLATE utf8mb4_nopad_bin */;
