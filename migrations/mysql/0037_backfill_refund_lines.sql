INSERT IGNORE INTO refund_lines (order_no, refund_no, line_no, tenant, sale_id, variant, quantity)
SELECT refunds.order_no, refund_no, 0, refunds.tenant, refunds.sale_id, variant, refunds.quantity
FROM refunds JOIN orders USING (order_no)
WHERE unit_price IS NOT NULL AND refunds.quantity > 0;
