/* Makes every backend look at the catalog again. */
ALTER TABLE progress SET (vacuum_truncate = off);
