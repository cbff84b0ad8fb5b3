-- Variants that share their group's stock have the same `counter`, so it is no longer the key.
-- `variant_no` numbers a sale's variants in the order of its settings, from 0.
ALTER TABLE variants
    ADD COLUMN variant_no INT NOT NULL DEFAULT 0,
    ADD COLUMN group_id VARCHAR(64),
    ADD COLUMN max_units BIGINT,
    ADD COLUMN variant_name VARCHAR(200),
    ADD COLUMN variant_product TEXT,
    ADD COLUMN variant_starts_at DATETIME(3),
    ADD COLUMN variant_ends_at DATETIME(3),
    ADD COLUMN variant_paused BOOLEAN NOT NULL DEFAULT FALSE,
    ADD COLUMN variant_limit_per_user INT,
    DROP PRIMARY KEY,
    ADD PRIMARY KEY (tenant, sale_id, variant),
    ADD KEY variants_by_counter (tenant, sale_id, counter);
