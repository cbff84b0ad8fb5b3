-- The lines of the entries that have several.
CREATE TABLE IF NOT EXISTS entry_cart_lines (
    tenant VARCHAR(64) NOT NULL,
    sale_id VARCHAR(64) NOT NULL,
    entry_no BIGINT NOT NULL,
    line_no INT NOT NULL,
    variant VARCHAR(64) NOT NULL,
    quantity INT NOT NULL,
    PRIMARY KEY (tenant, sale_id, entry_no, line_no)
) ENGINE = InnoDB CHARACTER SET utf8mb4
    /*!80017 COLLATE utf8mb4_0900_bin */ /*M! COLLATE utf8mb4_nopad_bin */;
