DROP INDEX payments_by_outcome ON payments;
