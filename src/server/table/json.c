/*
 * json.c
 *	  Writes a value as the text of what to_jsonb() would give.
 *
 * to_jsonb() itself cannot serve.  It calls users' casts, which would run as
 * whoever commits, and it builds a tree only for us to print it.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/json.h"
#include "utils/jsonb.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "table/table.h"

#define SCAN_BLOCK 32

struct JsonWriter
{
	Oid type;			 /* never a domain */
	FmgrInfo output;	 /* for a scalar */
	JsonWriter *element; /* for an array */
	bool composite;
};

typedef struct Member
{
	const char *name;
	int index;
} Member;

/* Does the test hold for the type, or for any that it is made of? */
bool
type_tree_any(Oid type, bool (*test)(Oid type, void *arg), void *arg)
{
	char kind = get_typtype(type);
	bool found = false;

	check_stack_depth();
	if (test(type, arg))
		return true;
	if (kind == TYPTYPE_DOMAIN)
		return type_tree_any(getBaseType(type), test, arg);
	if (kind == TYPTYPE_RANGE)
		return type_tree_any(get_range_subtype(type), test, arg);
	if (kind == TYPTYPE_MULTIRANGE)
		return type_tree_any(get_multirange_range(type), test, arg);
	if (OidIsValid(get_element_type(type)))
		return type_tree_any(get_element_type(type), test, arg);

	/*
	 * Attributes come from the catalog cache, since opening the relation would
	 * lock it.
	 */
	for (AttrNumber i = 1; kind == TYPTYPE_COMPOSITE && !found; i++)
	{
		HeapTuple tuple = SearchSysCache2(
			ATTNUM, ObjectIdGetDatum(get_typ_typrelid(type)), Int16GetDatum(i));
		Oid member;

		if (!HeapTupleIsValid(tuple))
			break;
		member = ((Form_pg_attribute) GETSTRUCT(tuple))->atttypid;
		ReleaseSysCache(tuple);
		found = OidIsValid(member) && type_tree_any(member, test, arg);
	}
	return found;
}

JsonWriter *
json_writer_for(Oid type)
{
	JsonWriter *writer = palloc0(sizeof(JsonWriter));

	writer->type = getBaseType(type);
	if (OidIsValid(get_element_type(writer->type)))
		writer->element = json_writer_for(get_element_type(writer->type));
	else if (type_is_rowtype(writer->type))
		writer->composite = true;
	else
	{
		Oid function;
		bool varlena;

		getTypeOutputInfo(writer->type, &function, &varlena);
		fmgr_info(function, &writer->output);
	}
	return writer;
}

/* jsonb sorts an object's names by length first. */
int
json_name_order(const char *a, const char *b)
{
	int difference = (int) strlen(a) - (int) strlen(b);

	return difference != 0 ? difference : strcmp(a, b);
}

void
json_append_name(StringInfo out, const char *name, bool first)
{
	if (!first)
		appendStringInfoString(out, ", ");
	escape_json(out, name);
	appendStringInfoString(out, ": ");
}

static int
compare_members(const void *a, const void *b)
{
	return json_name_order(((const Member *) a)->name, ((const Member *) b)->name);
}

static void
append_composite(StringInfo out, Datum value)
{
	HeapTupleHeader header = DatumGetHeapTupleHeader(value);
	HeapTupleData tuple = {.t_len = HeapTupleHeaderGetDatumLength(header),
						   .t_data = header};
	TupleDesc descriptor = lookup_rowtype_tupdesc(HeapTupleHeaderGetTypeId(header),
												  HeapTupleHeaderGetTypMod(header));
	Member *members = palloc(descriptor->natts * sizeof(Member));
	int count = 0;

	for (int i = 0; i < descriptor->natts; i++)
	{
		if (!TupleDescAttr(descriptor, i)->attisdropped)
			members[count++] =
				(Member){NameStr(TupleDescAttr(descriptor, i)->attname), i};
	}
	qsort(members, count, sizeof(Member), compare_members);

	appendStringInfoChar(out, '{');
	for (int i = 0; i < count; i++)
	{
		int index = members[i].index;
		bool isnull;
		Datum member = heap_getattr(&tuple, index + 1, descriptor, &isnull);

		json_append_name(out, members[i].name, i == 0);
		json_append(out, json_writer_for(TupleDescAttr(descriptor, index)->atttypid),
					member, isnull);
	}
	appendStringInfoChar(out, '}');
	ReleaseTupleDesc(descriptor);
}

static void
append_dimension(StringInfo out, JsonWriter *element, ArrayType *array,
				 ArrayIterator elements, int dimension)
{
	int length = ARR_NDIM(array) > 0 ? ARR_DIMS(array)[dimension] : 0;

	appendStringInfoChar(out, '[');
	for (int i = 0; i < length; i++)
	{
		Datum value;
		bool isnull;

		CHECK_FOR_INTERRUPTS();
		if (i > 0)
			appendStringInfoString(out, ", ");
		if (dimension + 1 < ARR_NDIM(array))
			append_dimension(out, element, array, elements, dimension + 1);
		else if (array_iterate(elements, &value, &isnull))
			json_append(out, element, value, isnull);
	}
	appendStringInfoChar(out, ']');
}

/* jsonb holds numbers as numeric, which has no exponent and no negative zero. */
static void
append_number(StringInfo out, char *number)
{
	if (strpbrk(number, "Nn") != NULL)
	{
		escape_json(out, number); /* NaN or Infinity */
		return;
	}
	if (strchr(number, 'e') != NULL || strcmp(number, "-0") == 0)
		number = DatumGetCString(DirectFunctionCall1(
			numeric_out,
			DirectFunctionCall3(numeric_in, CStringGetDatum(number),
								ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1))));
	appendStringInfoString(out, number);
}

static inline uint8
is_special(uint8 byte)
{
	return (byte < ' ') | (byte == '"') | (byte == '\\');
}

/* Compilers turn the inner loop, which has a fixed length and no exit, into SIMD. */
static bool
needs_escaping(const uint8 *bytes, int size)
{
	uint8 found = 0;

	for (; size >= SCAN_BLOCK && !found; size -= SCAN_BLOCK, bytes += SCAN_BLOCK)
	{
		for (int i = 0; i < SCAN_BLOCK; i++)
			found |= is_special(bytes[i]);
	}
	for (int i = 0; i < size && !found; i++)
		found = is_special(bytes[i]);
	return found;
}

/* Most text has nothing to escape, and is then copied in one piece. */
static void
append_text(StringInfo out, const text *value)
{
	const uint8 *bytes = (const uint8 *) VARDATA_ANY(value);
	int size = text_size(value);

	if (needs_escaping(bytes, size))
	{
		escape_json(out, text_to_cstring(value));
		return;
	}
	appendStringInfoCharMacro(out, '"');
	appendBinaryStringInfo(out, (const char *) bytes, size);
	appendStringInfoCharMacro(out, '"');
}

static void
append_integer(StringInfo out, int64 value)
{
	enlargeStringInfo(out, MAXINT8LEN + 1);
	out->len += pg_lltoa(value, out->data + out->len);
}

static void
append_jsonb(StringInfo out, Datum value)
{
	Jsonb *jsonb = DatumGetJsonbP(value);

	(void) JsonbToCString(out, &jsonb->root, (int) VARSIZE(jsonb));
}

static void
append_scalar(StringInfo out, JsonWriter *writer, Datum value)
{
	static const int utc = 0;

	switch (writer->type)
	{
		case BOOLOID:
			appendStringInfoString(out, DatumGetBool(value) ? "true" : "false");
			break;
		case INT2OID:
			append_integer(out, DatumGetInt16(value));
			break;
		case INT4OID:
			append_integer(out, DatumGetInt32(value));
			break;
		case INT8OID:
			append_integer(out, DatumGetInt64(value));
			break;
		case TEXTOID:
		case VARCHAROID:
			append_text(out, DatumGetTextPP(value));
			break;
		case FLOAT4OID:
		case FLOAT8OID:
		case NUMERICOID:
			append_number(out, OutputFunctionCall(&writer->output, value));
			break;
		case DATEOID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			escape_json(out, JsonEncodeDateTime(NULL, value, writer->type, &utc));
			break;
		case JSONOID:
			append_jsonb(out, DirectFunctionCall1(
								  jsonb_in, CStringGetDatum(TextDatumGetCString(value))));
			break;
		case JSONBOID:
			append_jsonb(out, value);
			break;
		default:
			escape_json(out, OutputFunctionCall(&writer->output, value));
	}
}

void
json_append(StringInfo out, JsonWriter *writer, Datum value, bool isnull)
{
	check_stack_depth();
	if (isnull)
		appendStringInfoString(out, "null");
	else if (writer->composite)
		append_composite(out, value);
	else if (writer->element)
	{
		ArrayType *array = DatumGetArrayTypeP(value);

		append_dimension(out, writer->element, array,
						 array_create_iterator(array, 0, NULL), 0);
	}
	else
		append_scalar(out, writer, value);
}
