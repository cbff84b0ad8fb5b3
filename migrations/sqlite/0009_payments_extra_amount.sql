ALTER TABLE payments ADD COLUMN extra_amount TEXT NOT NULL DEFAULT '0.00';
ALTER TABLE payments ADD COLUMN split INTEGER NOT NULL DEFAULT 0;

-- Zero has as many decimal places as `amount`. The default avoids rewriting the rows that have two.
UPDATE payments
SET extra_amount = printf('%.*f', iif(instr(amount, '.'), length(amount) - instr(amount, '.'), 0), 0)
WHERE amount NOT LIKE '%.__';
