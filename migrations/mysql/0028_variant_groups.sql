-- A sale's groups. `counter` is the row of `stock` that its variants share, if it has stock.
CREATE TABLE IF NOT EXISTS variant_groups (
    tenant VARCHAR(64) NOT NULL,
    sale_id VARCHAR(64) NOT NULL,
    group_id VARCHAR(64) NOT NULL,
    group_no INT NOT NULL,
    counter INT,
    name VARCHAR(200),
    product TEXT,
    starts_at DATETIME(3),
    ends_at DATETIME(3),
    paused BOOLEAN NOT NULL,
    limit_per_user INT,
    version BIGINT NOT NULL,
    PRIMARY KEY (tenant, sale_id, group_id),
    KEY variant_groups_by_counter (tenant, sale_id, counter)
) ENGINE = InnoDB CHARACTER SET utf8mb4
    /*!80017 COLLATE utf8mb4_0900_bin */ /*M! COLLATE utf8mb4_nopad_bin */;
