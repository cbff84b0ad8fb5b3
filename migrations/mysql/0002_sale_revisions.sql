-- What each order's snapshot shows: join on tenant, sale_id and revision.
CREATE TABLE IF NOT EXISTS sale_revisions (
    tenant VARCHAR(64) NOT NULL,
    sale_id VARCHAR(64) NOT NULL,
    revision INT NOT NULL,
    name VARCHAR(200) NOT NULL,
    price DECIMAL(23, 4) NOT NULL,
    currency CHAR(3) NOT NULL,
    product TEXT,
    created_at DATETIME(3) NOT NULL,
    PRIMARY KEY (tenant, sale_id, revision)
) ENGINE = InnoDB CHARACTER SET utf8mb4
    /*!80017 COLLATE utf8mb4_0900_bin */ /*M! COLLATE utf8mb4_nopad_bin */;
