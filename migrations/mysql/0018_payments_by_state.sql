CREATE INDEX payments_by_state ON payments (tenant, outcome, is_settled, received_at);
