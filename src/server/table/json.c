/*
 * json.c
 *	  Writes a value as the text of what to_jsonb() would give.
 *
 * to_jsonb() itself cannot serve.  It calls users' casts, which would run as
 * whoever commits, and it builds a tree only for us to print it.
 *
 * A few bytes of numeric can print as 131,072 digits, so a small row can have a
 * text of gigabytes.  The size is therefore checked after each scalar.
 */
#include "postgres.h"

#include "access/detoast.h"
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
#include "utils/memutils.h"
#include "utils/multirangetypes.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "table/internal.h"

#define SCAN_BLOCK 32

/* No datum up to this size prints as more than some megabytes. */
#define HARMLESS_DATUM_BYTES 1024

struct JsonWriter
{
	Oid type;			 /* never a domain */
	FmgrInfo output;	 /* for a scalar */
	JsonWriter *element; /* for an array */
	JsonWriter *bound;	 /* for a range or multirange whose bounds vary in size */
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

static JsonWriter *
bound_writer_for(Oid type)
{
	Oid range = type_is_multirange(type) ? get_multirange_range(type) : type;
	Oid bound = type_is_range(range) ? get_range_subtype(range) : InvalidOid;

	return OidIsValid(bound) && get_typlen(bound) < 0 ? json_writer_for(bound) : NULL;
}

/* Looks up the type once, for any number of values. */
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
		writer->bound = bound_writer_for(writer->type);
	}
	return writer;
}

/*
 * Refuse a value that has no room for so many more bytes.  The writer of a row
 * need not be one who may read its key, so the error does not show that.
 */
void
json_check_room(StringInfo out, int64 more)
{
	if (out->len - VARHDRSZ + more > (int64) MAX_VALUE_BYTES)
		ereport(ERROR, (errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
						errmsg("row is too large for a key and a value"),
						errdetail("Its text has over %d bytes.", MAX_VALUE_BYTES)));
}

static int64
raw_size(Datum value)
{
	return (int64) toast_raw_datum_size(value) - VARHDRSZ;
}

/* jsonb sorts an object's names by length first. */
int
json_name_order(const char *a, const char *b)
{
	int difference = (int) strlen(a) - (int) strlen(b);

	return difference != 0 ? difference : strcmp(a, b);
}

/* Append what comes before a member's value. */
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

/* The elements of a long array leave their garbage in "scratch". */
static void
append_element(StringInfo out, JsonWriter *writer, Datum value, bool isnull,
			   MemoryContext scratch)
{
	MemoryContext caller =
		MemoryContextSwitchTo(scratch ? scratch : CurrentMemoryContext);

	json_append(out, writer, value, isnull);
	MemoryContextSwitchTo(caller);
	if (scratch)
		MemoryContextReset(scratch);
}

static void
append_dimension(StringInfo out, JsonWriter *element, ArrayType *array,
				 ArrayIterator elements, int dimension, MemoryContext scratch)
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
			append_dimension(out, element, array, elements, dimension + 1, scratch);
		else if (array_iterate(elements, &value, &isnull))
			append_element(out, element, value, isnull, scratch);
	}
	appendStringInfoChar(out, ']');
}

static void
append_array(StringInfo out, JsonWriter *element, ArrayType *array)
{
	MemoryContext scratch = NULL;

	if (VARSIZE(array) > HARMLESS_DATUM_BYTES)
		scratch = AllocSetContextCreate(CurrentMemoryContext, "etcdwatch element",
										ALLOCSET_DEFAULT_SIZES);
	append_dimension(out, element, array, array_create_iterator(array, 0, NULL), 0,
					 scratch);
	if (scratch)
		MemoryContextDelete(scratch);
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
append_string(StringInfo out, const char *bytes, int size)
{
	if (needs_escaping((const uint8 *) bytes, size))
	{
		char *string = pnstrdup(bytes, size);

		escape_json(out, string);
		pfree(string);
		return;
	}
	appendStringInfoCharMacro(out, '"');
	appendBinaryStringInfo(out, bytes, size);
	appendStringInfoCharMacro(out, '"');
}

static void
append_text(StringInfo out, const text *value)
{
	append_string(out, VARDATA_ANY(value), text_size(value));
}

static void
append_integer(StringInfo out, int64 value)
{
	enlargeStringInfo(out, MAXINT8LEN + 1);
	out->len += pg_lltoa(value, out->data + out->len);
}

static void
append_jsonb_scalar(StringInfo out, const JsonbValue *item)
{
	if (item->type == jbvString)
	{
		json_check_room(out, item->val.string.len);
		append_string(out, item->val.string.val, item->val.string.len);
	}
	else if (item->type == jbvNumeric)
	{
		char *digits = DatumGetCString(
			DirectFunctionCall1(numeric_out, NumericGetDatum(item->val.numeric)));

		appendStringInfoString(out, digits);
		pfree(digits);
	}
	else if (item->type == jbvBool)
		appendStringInfoString(out, item->val.boolean ? "true" : "false");
	else
		appendStringInfoString(out, "null");
}

/* JsonbToCString() writes the same, but cannot be stopped at a limit. */
static void
append_jsonb(StringInfo out, Datum value)
{
	Jsonb *jsonb = DatumGetJsonbP(value);
	JsonbIterator *iterator = JsonbIteratorInit(&jsonb->root);
	const char *separator = "";
	JsonbIteratorToken token;
	JsonbValue item;

	while ((token = JsonbIteratorNext(&iterator, &item, false)) != WJB_DONE)
	{
		bool opens = token == WJB_BEGIN_ARRAY || token == WJB_BEGIN_OBJECT;
		bool closes = token == WJB_END_ARRAY || token == WJB_END_OBJECT;

		/* A lone scalar is stored as an array of one. */
		if ((opens || closes) && JB_ROOT_IS_SCALAR(jsonb))
			continue;
		if (closes)
			appendStringInfoCharMacro(out, token == WJB_END_ARRAY ? ']' : '}');
		else
		{
			appendStringInfoString(out, separator);
			if (opens)
				appendStringInfoCharMacro(out, token == WJB_BEGIN_ARRAY ? '[' : '{');
			else
				append_jsonb_scalar(out, &item);
		}
		separator = opens ? "" : token == WJB_KEY ? ": " : ", ";
		json_check_room(out, 0);
		CHECK_FOR_INTERRUPTS();
	}
}

/*
 * Zero for JSON that jsonb cannot hold: a zero or half a surrogate pair in a
 * string, or too large a number.  The parser holds nothing but memory, so its
 * error needs no subtransaction.
 */
static Datum
try_jsonb(const char *json)
{
	MemoryContext caller = CurrentMemoryContext;
	volatile Datum jsonb = 0;

	PG_TRY();
	{
		jsonb = DirectFunctionCall1(jsonb_in, CStringGetDatum(json));
	}
	PG_CATCH();
	{
		if (ERRCODE_TO_CATEGORY(geterrcode()) != ERRCODE_DATA_EXCEPTION &&
			geterrcode() != ERRCODE_FEATURE_NOT_SUPPORTED)
			PG_RE_THROW();
		MemoryContextSwitchTo(caller);
		FlushErrorState();
	}
	PG_END_TRY();
	return jsonb;
}

static void
append_json(StringInfo out, const char *json)
{
	Datum jsonb = try_jsonb(json);

	if (jsonb)
		append_jsonb(out, jsonb);
	else
		appendStringInfoString(out, json);
}

/* Refuse a range or multirange whose bounds alone do not fit. */
static void
measure_bounds(StringInfo out, JsonWriter *writer, Datum value)
{
	bool is_multirange = type_is_multirange(writer->type);
	TypeCacheEntry *type = lookup_type_cache(
		is_multirange ? get_multirange_range(writer->type) : writer->type,
		TYPECACHE_RANGE_INFO);
	MultirangeType *ranges = is_multirange ? DatumGetMultirangeTypeP(value) : NULL;
	int start = out->len;

	for (uint32 i = 0; i < (ranges ? ranges->rangeCount : 1); i++)
	{
		RangeBound low;
		RangeBound high;
		bool empty = false;

		CHECK_FOR_INTERRUPTS();
		if (ranges)
			multirange_get_bounds(type, ranges, i, &low, &high);
		else
			range_deserialize(type, DatumGetRangeTypeP(value), &low, &high, &empty);
		json_append(out, writer->bound, low.val, empty || low.infinite);
		json_append(out, writer->bound, high.val, empty || high.infinite);
	}
	out->data[out->len = start] = '\0';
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
			json_check_room(out, raw_size(value));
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
			json_check_room(out, raw_size(value));
			append_json(out, TextDatumGetCString(value));
			break;
		case JSONBOID:
			append_jsonb(out, value);
			break;
		case BYTEAOID:
		case BPCHAROID:
			json_check_room(out, raw_size(value));
			escape_json(out, OutputFunctionCall(&writer->output, value));
			break;
		default:
			if (writer->bound && raw_size(value) > HARMLESS_DATUM_BYTES)
				measure_bounds(out, writer, value);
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
		append_array(out, writer->element, DatumGetArrayTypeP(value));
	else
		append_scalar(out, writer, value);
	json_check_room(out, 0);
}

/* Refuse a datum that its output function could not print in bounded memory. */
void
json_check_printable(JsonWriter *writer, Datum value)
{
	StringInfoData out;

	if (raw_size(value) <= HARMLESS_DATUM_BYTES)
		return;
	initStringInfo(&out);
	json_append(&out, writer, value, false);
	pfree(out.data);
}
