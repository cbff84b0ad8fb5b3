-- The units that a refund returns from each line of its order. A refund of money alone has none.
CREATE TABLE IF NOT EXISTS refund_lines (
    order_no VARCHAR(28) NOT NULL,
    refund_no INT NOT NULL,
    line_no INT NOT NULL,
    tenant VARCHAR(64) NOT NULL,
    sale_id VARCHAR(64) NOT NULL,
    variant VARCHAR(64),
    quantity INT NOT NULL,
    PRIMARY KEY (order_no, refund_no, line_no)
) ENGINE = InnoDB CHARACTER SET utf8mb4
    /*!80017 COLLATE utf8mb4_0900_bin */ /*M! COLLATE utf8mb4_nopad_bin */;
