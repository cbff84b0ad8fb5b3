-- `variants` has only the current revision. The versions differ if either row is a dead letter.
INSERT OR IGNORE INTO variant_revisions (tenant, sale_id, revision, variant, price)
SELECT tenant, sale_id, revision, variant, COALESCE(variants.price, sales.price)
FROM sales JOIN variants USING (tenant, sale_id, version);
