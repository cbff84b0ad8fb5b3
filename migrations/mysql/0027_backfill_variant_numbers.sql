-- Until this migration, each variant had its own counter, in the order of the settings.
UPDATE variants SET variant_no = counter WHERE variant_no = 0 AND group_id IS NULL;
