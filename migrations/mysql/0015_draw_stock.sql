-- One row per slot. `sold` counts the prizes won.
CREATE TABLE IF NOT EXISTS draw_stock (
    tenant VARCHAR(64) NOT NULL,
    draw_id VARCHAR(64) NOT NULL,
    counter INT NOT NULL,
    total BIGINT NOT NULL,
    available BIGINT NOT NULL,
    reserved BIGINT NOT NULL,
    sold BIGINT NOT NULL,
    version BIGINT NOT NULL,
    PRIMARY KEY (tenant, draw_id, counter)
) ENGINE = InnoDB CHARACTER SET utf8mb4
    /*!80017 COLLATE utf8mb4_0900_bin */ /*M! COLLATE utf8mb4_nopad_bin */;
