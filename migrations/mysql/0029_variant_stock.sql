-- A variant's own units within its group's counter. It has no row until its first order.
CREATE TABLE IF NOT EXISTS variant_stock (
    tenant VARCHAR(64) NOT NULL,
    sale_id VARCHAR(64) NOT NULL,
    variant VARCHAR(64) NOT NULL,
    reserved BIGINT NOT NULL,
    sold BIGINT NOT NULL,
    version BIGINT NOT NULL,
    PRIMARY KEY (tenant, sale_id, variant)
) ENGINE = InnoDB CHARACTER SET utf8mb4
    /*!80017 COLLATE utf8mb4_0900_bin */ /*M! COLLATE utf8mb4_nopad_bin */;
