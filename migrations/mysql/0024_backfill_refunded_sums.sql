-- Until this migration, a refund was always of the whole order.
UPDATE orders SET refunded_quantity = quantity, refunded_amount = amount
WHERE status = 'refunded' AND refunded_quantity = 0;
