-- A prize draw's current settings.
CREATE TABLE IF NOT EXISTS draws (
    tenant VARCHAR(64) NOT NULL,
    draw_id VARCHAR(64) NOT NULL,
    name VARCHAR(200) NOT NULL,
    starts_at DATETIME(3),
    ends_at DATETIME(3),
    paused BOOLEAN NOT NULL,
    limit_per_user INT,
    rate_limit_requests INT,
    rate_limit_per_seconds INT,
    created_at DATETIME(3) NOT NULL,
    updated_at DATETIME(3) NOT NULL,
    version BIGINT NOT NULL,
    PRIMARY KEY (tenant, draw_id),
    KEY draws_by_time (tenant, created_at)
) ENGINE = InnoDB CHARACTER SET utf8mb4
    /*!80017 COLLATE utf8mb4_0900_bin */ /*M! COLLATE utf8mb4_nopad_bin */;
