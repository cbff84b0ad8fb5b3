-- A draw's slots. Their units are in `draw_stock`.
CREATE TABLE IF NOT EXISTS draw_slots (
    tenant VARCHAR(64) NOT NULL,
    draw_id VARCHAR(64) NOT NULL,
    counter INT NOT NULL,
    machine VARCHAR(64),
    slot VARCHAR(64) NOT NULL,
    prize VARCHAR(200) NOT NULL,
    weight INT,
    version BIGINT NOT NULL,
    PRIMARY KEY (tenant, draw_id, counter)
) ENGINE = InnoDB CHARACTER SET utf8mb4
    /*!80017 COLLATE utf8mb4_0900_bin */ /*M! COLLATE utf8mb4_nopad_bin */;
