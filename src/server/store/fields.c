/*
 * fields.c
 *	  A stored value as text that means the same in another database.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/varlena.h"

#include "store/relations.h"

#define NO_TABLE "-"
#define DROPPED_TABLE "?"

/*
 * Do these bytes look like text of the database?  In a single-byte encoding all
 * are valid, so there UTF-8 is taken for what a client of the bytes forms wrote.
 */
static bool
looks_like_text(const char *bytes, int size)
{
	int encoding = GetDatabaseEncoding();
	bool ascii = true;

	for (int i = 0; i < size; i++)
	{
		if ((unsigned char) bytes[i] < ' ' && !isspace((unsigned char) bytes[i]))
			return false;
		ascii &= !IS_HIGHBIT_SET(bytes[i]);
	}
	if (ascii || encoding == PG_SQL_ASCII)
		return ascii;
	if (pg_encoding_max_length(encoding) == 1)
		return !pg_verify_mbstr(PG_UTF8, bytes, size, true);
	return pg_verifymbstr(bytes, size, true);
}

/*
 * Either form is a literal of bytea.  Text is left as it is, so that it takes
 * half the room, and follows the rows of users' tables into another encoding.
 */
static char *
print_bytes(const bytea *value)
{
	const char *bytes = VARDATA_ANY(value);
	int size = text_size(value);
	char *field = palloc(2 * (Size) size + sizeof("\\x"));
	char *end = field;

	if (looks_like_text(bytes, size))
	{
		for (int i = 0; i < size; i++)
		{
			if (bytes[i] == '\\')
				*end++ = '\\';
			*end++ = bytes[i];
		}
	}
	else
	{
		*end++ = '\\';
		*end++ = 'x';
		end += hex_encode(bytes, size, end);
	}
	*end = '\0';
	return field;
}

/* regclass would print the OID of a dropped table, which may be another's elsewhere. */
static char *
print_table(Oid relid)
{
	char *name = get_rel_name(relid);

	if (name == NULL)
		return pstrdup(OidIsValid(relid) ? DROPPED_TABLE : NO_TABLE);
	return quote_qualified_identifier(get_namespace_name(get_rel_namespace(relid)), name);
}

char *
field_print(Oid type, Datum value)
{
	Oid function;
	bool varlena;

	if (type == BYTEAOID)
		return print_bytes(DatumGetByteaPP(value));
	if (type == REGCLASSOID)
		return print_table(DatumGetObjectId(value));
	getTypeOutputInfo(type, &function, &varlena);
	return OidOutputFunctionCall(function, value);
}

static bool
parse_table(const char *field, Datum *value)
{
	Oid relid = InvalidOid;

	if (strcmp(field, NO_TABLE) != 0 && strcmp(field, DROPPED_TABLE) != 0)
		relid = RangeVarGetRelid(
			makeRangeVarFromNameList(textToQualifiedNameList(cstring_to_text(field))),
			NoLock, true);
	*value = ObjectIdGetDatum(relid);
	return OidIsValid(relid) || strcmp(field, NO_TABLE) == 0;
}

/* Returns false if the field names a table that this database lacks. */
bool
field_parse(Oid type, char *field, Datum *value)
{
	Oid function;
	Oid parameter;

	if (type == REGCLASSOID)
		return parse_table(field, value);
	getTypeInputInfo(type, &function, &parameter);
	*value = OidInputFunctionCall(function, field, parameter, -1);
	return true;
}
