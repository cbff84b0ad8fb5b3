-- Rows that this database rejected, as JSON, with where in the log they came from.
CREATE TABLE IF NOT EXISTS dead_letters (
    id VARCHAR(32) NOT NULL,
    tenant VARCHAR(64) NOT NULL,
    table_name VARCHAR(64) NOT NULL,
    content MEDIUMTEXT NOT NULL,
    error TEXT NOT NULL,
    log_partition INT NOT NULL,
    log_offset BIGINT NOT NULL,
    created_at DATETIME(3) NOT NULL,
    PRIMARY KEY (id),
    KEY dead_letters_by_time (tenant, created_at)
) ENGINE = InnoDB CHARACTER SET utf8mb4
    /*!80017 COLLATE utf8mb4_0900_bin */ /*M! COLLATE utf8mb4_nopad_bin */;
