-- The lines of the orders that have several. The view `order_lines` covers every order.
CREATE TABLE IF NOT EXISTS cart_lines (
    order_no VARCHAR(28) NOT NULL,
    line_no INT NOT NULL,
    tenant VARCHAR(64) NOT NULL,
    sale_id VARCHAR(64) NOT NULL,
    variant VARCHAR(64) NOT NULL,
    quantity INT NOT NULL,
    unit_price DECIMAL(23, 4) NOT NULL,
    amount DECIMAL(23, 4) NOT NULL,
    refunded_quantity INT NOT NULL,
    version BIGINT NOT NULL,
    PRIMARY KEY (order_no, line_no)
) ENGINE = InnoDB CHARACTER SET utf8mb4
    /*!80017 COLLATE utf8mb4_0900_bin */ /*M! COLLATE utf8mb4_nopad_bin */;
