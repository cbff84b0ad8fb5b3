-- How far each partition has been projected. It changes in the same transaction as the rows.
CREATE TABLE IF NOT EXISTS log_positions (
    log_partition INT NOT NULL,
    backend VARCHAR(16),
    log_identity BIGINT,
    owner BIGINT,
    next_seq BIGINT NOT NULL DEFAULT 0,
    next_offset BIGINT NOT NULL DEFAULT 0,
    last_checksum BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (log_partition)
) ENGINE = InnoDB CHARACTER SET utf8mb4
    /*!80017 COLLATE utf8mb4_0900_bin */ /*M! COLLATE utf8mb4_nopad_bin */;
