-- A cart of several lines has no `unit_price`.
ALTER TABLE orders
    ADD COLUMN metadata TEXT,
    ADD COLUMN refunded_quantity INT NOT NULL DEFAULT 0,
    ADD COLUMN refunded_amount DECIMAL(23, 4) NOT NULL DEFAULT 0,
    MODIFY unit_price DECIMAL(23, 4);
