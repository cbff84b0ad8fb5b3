ALTER TABLE orders ADD COLUMN metadata TEXT;
ALTER TABLE orders ADD COLUMN refunded_quantity INTEGER NOT NULL DEFAULT 0;
ALTER TABLE orders ADD COLUMN refunded_amount TEXT NOT NULL DEFAULT '0.00';
-- A cart of several lines has no `unit_price`.
ALTER TABLE orders ALTER COLUMN unit_price DROP NOT NULL;

-- Zero has as many decimal places as `amount`. The default avoids rewriting the rows that have two.
UPDATE orders
SET refunded_amount = printf('%.*f', iif(instr(amount, '.'), length(amount) - instr(amount, '.'), 0), 0)
WHERE amount NOT LIKE '%.__';

-- Until this migration, a refund was always of the whole order.
UPDATE orders SET refunded_quantity = quantity, refunded_amount = amount WHERE status = 'refunded';
