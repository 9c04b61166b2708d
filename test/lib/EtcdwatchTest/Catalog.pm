# Describes the extension's SQL objects whole, in terms that name no OID.
package EtcdwatchTest::Catalog;

use strict;
use warnings FATAL => 'all';

use Exporter qw(import);

our @EXPORT_OK = qw(catalog_of);

my $CATALOG = <<'SQL';
SET search_path = pg_catalog;
WITH extension AS (SELECT * FROM pg_extension WHERE extname = 'etcdwatch'),
relation AS (SELECT * FROM pg_class WHERE relnamespace = 'etcdwatch'::regnamespace),
member AS (SELECT classid, objid FROM pg_depend, extension WHERE refobjid = oid AND deptype = 'e'),
line (line) AS (
    SELECT format('extension %s', (extversion, extconfig::regclass[], extcondition)) FROM extension
    UNION ALL
    SELECT format('schema %s', (nspacl, obj_description(oid))) FROM pg_namespace WHERE nspname = 'etcdwatch'
    UNION ALL
    SELECT format('member %s', (pg_describe_object(classid, objid, 0),
                                obj_description(objid, classid::regclass::name), initprivs))
    FROM member LEFT JOIN pg_init_privs ON (classoid, objoid) = (classid, objid)
    UNION ALL
    SELECT format('dependency %s', (pg_describe_object(classid, objid, objsubid), deptype,
                                    pg_describe_object(refclassid, refobjid, refobjsubid)))
    FROM pg_depend JOIN member USING (classid, objid)
    UNION ALL
    SELECT format('routine %s', (pg_get_functiondef(oid), proacl, pronargs, pronargdefaults,
                                 proargtypes::regtype[], proallargtypes::regtype[], proargmodes, proargnames))
    FROM pg_proc WHERE pronamespace = 'etcdwatch'::regnamespace
    UNION ALL
    SELECT format('relation %s', (relname, relkind, relam, relpersistence, relispopulated, relacl, reloptions,
                                  relrowsecurity, relreplident, pg_get_viewdef(oid), pg_get_indexdef(oid),
                                  reltoastrelid::regclass::text = 'pg_toast.pg_toast_' || oid))
    FROM relation
    UNION ALL
    SELECT format('column %s', (relname, attnum, attname, atttypid::regtype, attcollation, attnotnull,
                                attstorage, attcompression, attstattarget, attacl))
    FROM relation JOIN pg_attribute ON attrelid = relation.oid AND attnum > 0
    UNION ALL
    SELECT format('constraint %s', (relname, conname, pg_get_constraintdef(c.oid)))
    FROM relation JOIN pg_constraint c ON conrelid = relation.oid
    UNION ALL
    SELECT format('trigger %s', (pg_get_triggerdef(t.oid), tgenabled))
    FROM relation JOIN pg_trigger t ON tgrelid = relation.oid
)
SELECT regexp_replace(line, '\s+', ' ', 'g') FROM line ORDER BY 1;
RESET search_path
SQL

# Returns a line for each fact.
sub catalog_of
{
	my ($session) = @_;
	return [ split /\n/, $session->query($CATALOG) ];
}

1;
