CREATE INDEX IF NOT EXISTS payments_by_state ON payments (tenant, outcome, is_settled, received_at, order_no, payment_id);
