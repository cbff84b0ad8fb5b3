-- One row for each code that has been spent.
CREATE TABLE IF NOT EXISTS draw_results (
    result_no VARCHAR(28) NOT NULL,
    tenant VARCHAR(64) NOT NULL,
    draw_id VARCHAR(64) NOT NULL,
    user_id VARCHAR(128) NOT NULL,
    machine VARCHAR(64),
    slot VARCHAR(64) NOT NULL,
    prize VARCHAR(200) NOT NULL,
    status VARCHAR(16) NOT NULL,
    created_at DATETIME(3) NOT NULL,
    updated_at DATETIME(3) NOT NULL,
    version BIGINT NOT NULL,
    PRIMARY KEY (result_no),
    KEY results_by_status (tenant, draw_id, status, created_at),
    KEY results_by_user (tenant, draw_id, user_id, created_at)
) ENGINE = InnoDB CHARACTER SET utf8mb4
    /*!80017 COLLATE utf8mb4_0900_bin */ /*M! COLLATE utf8mb4_nopad_bin */;
