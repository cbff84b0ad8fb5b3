-- Tells the projector to read the partition again, up to `next_offset`, for rows that SQL cannot derive.
ALTER TABLE log_positions ADD COLUMN needs_backfill BOOLEAN NOT NULL DEFAULT FALSE;
