-- The lines of every order. It is a view, so that an order with one line writes no second row.
CREATE ALGORITHM = MERGE SQL SECURITY INVOKER VIEW order_lines AS
SELECT
    orders.order_no AS order_no,
    COALESCE(cart_lines.line_no, 0) AS line_no,
    orders.tenant AS tenant,
    orders.sale_id AS sale_id,
    COALESCE(cart_lines.variant, orders.variant) AS variant,
    COALESCE(cart_lines.quantity, orders.quantity) AS quantity,
    COALESCE(cart_lines.unit_price, orders.unit_price) AS unit_price,
    COALESCE(cart_lines.amount, orders.amount) AS amount,
    COALESCE(cart_lines.refunded_quantity, orders.refunded_quantity) AS refunded_quantity,
    orders.currency AS currency,
    orders.revision AS revision,
    orders.user_id AS user_id,
    orders.status AS status,
    orders.created_at AS created_at
FROM orders LEFT JOIN cart_lines ON cart_lines.order_no = orders.order_no;
