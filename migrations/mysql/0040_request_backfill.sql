-- Only the log has the variants of earlier revisions, and whatever a dead letter has kept from the
-- previous migrations.
UPDATE log_positions SET needs_backfill = 1
WHERE next_offset > 0 AND (
    EXISTS (SELECT 1 FROM sales JOIN variants USING (tenant, sale_id) WHERE revision > 0)
    OR EXISTS (SELECT 1 FROM dead_letters)
);
