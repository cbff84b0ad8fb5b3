-- Until this migration, a refund was always of the whole order. Its ledger row shows whether it restocked.
INSERT OR IGNORE INTO refunds
    (order_no, refund_no, tenant, sale_id, user_id, quantity, amount, currency, restock, created_at)
SELECT order_no, 0, tenant, sale_id, user_id, orders.quantity, amount, currency, delta > 0, refunded_at
FROM stock_ledger JOIN orders USING (order_no, tenant, sale_id)
WHERE cause = 'refunded' AND status = 'refunded';
