ALTER TABLE sales
    ADD COLUMN max_per_order INT,
    ADD COLUMN archived BOOLEAN NOT NULL DEFAULT FALSE,
    MODIFY offer_seconds INT;
