-- The variants of each revision. `price` is the variant's own, or else the sale's.
CREATE TABLE IF NOT EXISTS variant_revisions (
    tenant VARCHAR(64) NOT NULL,
    sale_id VARCHAR(64) NOT NULL,
    revision INT NOT NULL,
    variant VARCHAR(64) NOT NULL,
    price DECIMAL(23, 4) NOT NULL,
    name VARCHAR(200),
    product TEXT,
    group_id VARCHAR(64),
    PRIMARY KEY (tenant, sale_id, revision, variant)
) ENGINE = InnoDB CHARACTER SET utf8mb4
    /*!80017 COLLATE utf8mb4_0900_bin */ /*M! COLLATE utf8mb4_nopad_bin */;
