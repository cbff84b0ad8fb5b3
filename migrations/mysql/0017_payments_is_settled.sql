-- Lets one index serve the `settled` filter in the order of `received_at`.
ALTER TABLE payments ADD COLUMN is_settled TINYINT AS (settled_at IS NOT NULL) VIRTUAL;
