/*
 * encode.c
 *	  Turns a row of a tracked table into a key, a value and a lease.
 *
 * No user's code runs here, and no setting of the writer's has a say.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/table.h"
#include "catalog/partition.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/value.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "pgtime.h"
#include "replication/logicalworker.h"
#include "rewrite/rewriteHandler.h"
#include "utils/builtins.h"
#include "utils/bytea.h"
#include "utils/float.h"
#include "utils/guc.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "table/restored.h"
#include "table/internal.h"

typedef struct Column
{
	AttrNumber number;
	ExprState *generator; /* for a virtual column */
	char *label;		  /* in a value: what comes before it */
	JsonWriter *json;	  /* in a value; in a key, only if its size varies */
	FmgrInfo to_text;	  /* in a key: a cast to text, or else the output function */
	bool is_cast;
} Column;

/* How to encode the rows of one table or partition. */
struct Layout
{
	Oid relid; /* hash key */
	bool valid;
	uint64 version;
	MemoryContext context;
	TrackedTable *table; /* NULL if it is not tracked */
	List *key;
	List *value;
	Column *lease;
	bool has_money;
	ExprContext *generating;
};

typedef void (*Encoder)(Layout *layout, TupleTableSlot *row, StringInfo out);

static HTAB *layouts = NULL;

static void
invalidate(Datum arg, Oid relid)
{
	Layout *layout = hash_search(layouts, &relid, HASH_FIND, NULL);

	/* A reset of all caches also changes the version of tracked_tables. */
	if (layout)
		layout->valid = false;
}

static bool
is_money(Oid type, void *arg)
{
	return type == MONEYOID;
}

/* A partition may have an expression of its own, but SELECT uses the table's. */
static Expr *
virtual_expression(Oid root, Relation rel, const char *name)
{
	Relation table = table_open(root, AccessShareLock);
	List *expression = list_make1(build_column_default(table, get_attnum(root, name)));

	if (table != rel)
		expression = map_partition_varattnos(expression, 1, rel, table);
	table_close(table, NoLock);
	return expression_planner(linitial(expression));
}

static Column *
find_column(Layout *layout, Relation rel, const char *name, Oid *type)
{
	Column *column = palloc0(sizeof(Column));
	Form_pg_attribute attribute;

	column->number = get_attnum(RelationGetRelid(rel), name);
	if (column->number <= 0)
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("tracked column \"%s\" of table \"%s\" does not exist",
							   name, RelationGetRelationName(rel)),
						errhint("Call etcdwatch.track() with the present columns.")));

	attribute = TupleDescAttr(RelationGetDescr(rel), column->number - 1);
	*type = getBaseType(attribute->atttypid);
	layout->has_money |= type_tree_any(*type, is_money, NULL);

	/* Only built-in, immutable functions can be in a virtual column's expression. */
	if (column_is_virtual(attribute))
	{
		column->generator =
			ExecInitExpr(virtual_expression(layout->table->relid, rel, name), NULL);
		layout->generating = CreateStandaloneExprContext();
	}
	return column;
}

/* A key reads as key::text does, where that cast is a built-in one. */
static Column *
key_column(Layout *layout, Relation rel, const char *name)
{
	Oid type;
	Column *column = find_column(layout, rel, name, &type);
	Oid function;
	bool varlena;

	column->is_cast = find_coercion_pathway(TEXTOID, type, COERCION_EXPLICIT,
											&function) == COERCION_PATH_FUNC &&
					  function < FirstUnpinnedObjectId && type < FirstUnpinnedObjectId;
	if (!column->is_cast)
		getTypeOutputInfo(type, &function, &varlena);
	fmgr_info(function, &column->to_text);
	if (get_typlen(type) == -1)
		column->json = json_writer_for(type);
	return column;
}

static int
compare_names(const ListCell *a, const ListCell *b)
{
	return json_name_order(strVal(lfirst(a)), strVal(lfirst(b)));
}

static void
describe_columns(Layout *layout, Relation rel)
{
	List *sorted = list_copy(layout->table->columns);
	ListCell *cell;
	Oid type;

	foreach(cell, layout->table->key_columns)
		layout->key = lappend(layout->key, key_column(layout, rel, strVal(lfirst(cell))));

	list_sort(sorted, compare_names);
	foreach(cell, sorted)
	{
		Column *column = find_column(layout, rel, strVal(lfirst(cell)), &type);
		StringInfoData label;

		initStringInfo(&label);
		json_append_name(&label, strVal(lfirst(cell)), layout->value == NIL);
		column->label = pstrdup(label.data);
		pfree(label.data);
		column->json = json_writer_for(type);
		layout->value = lappend(layout->value, column);
	}

	/* The leases of a publisher mean nothing here. */
	if (layout->table->lease_column && !IsLogicalWorker())
		layout->lease = find_column(layout, rel, layout->table->lease_column, &type);
}

static void
build(Layout *layout, Relation rel)
{
	MemoryContext context = layout->context;
	uint64 version = tracked_version();
	MemoryContext caller;

	if (context == NULL)
		context = AllocSetContextCreate(CacheMemoryContext, "etcdwatch layout",
										ALLOCSET_SMALL_SIZES);
	MemoryContextReset(context);
	*layout = (Layout){.relid = layout->relid, .valid = true, .context = context};

	caller = MemoryContextSwitchTo(context);
	layout->table = tracked_containing(layout->relid);
	restored_check_writable(rel, layout->table);
	if (layout->table)
		describe_columns(layout, rel);
	MemoryContextSwitchTo(caller);
	layout->version = version;
}

/* NULL if the relation's rows are not tracked.  Lasts until the next call for it. */
Layout *
layout_for(Relation rel)
{
	Layout *layout;
	bool found;

	if (layouts == NULL)
	{
		HASHCTL control = {.keysize = sizeof(Oid), .entrysize = sizeof(Layout)};

		layouts = hash_create("etcdwatch layouts", 16, &control, HASH_ELEM | HASH_BLOBS);
		CacheRegisterRelcacheCallback(invalidate, 0);
	}
	layout = hash_search(layouts, &rel->rd_id, HASH_ENTER, &found);
	if (!found)
		*layout = (Layout){.relid = rel->rd_id};
	while (!layout->valid || layout->version != tracked_version())
		build(layout, rel);
	return layout->table ? layout : NULL;
}

/*
 * For a relation that is in the midst of leaving the table, so that it cannot
 * be looked up.
 */
Layout *
layout_make(Relation rel, TrackedTable *table)
{
	Layout *layout = palloc0(sizeof(Layout));

	layout->table = table;
	describe_columns(layout, rel);
	return layout;
}

const TrackedTable *
layout_table(const Layout *layout)
{
	return layout->table;
}

static Datum
column_value(Layout *layout, const Column *column, TupleTableSlot *row, bool *isnull)
{
	if (column->generator == NULL)
		return slot_getattr(row, column->number, isnull);
	layout->generating->ecxt_scantuple = row;
	return ExecEvalExpr(column->generator, layout->generating, isnull);
}

/* The bytes of a row's tracked columns that vary in size, without detoasting them. */
int64
layout_row_size(const Layout *layout, TupleTableSlot *row)
{
	int64 size = 0;
	ListCell *cell;

	slot_getallattrs(row);
	foreach(cell, layout->value)
	{
		int i = ((Column *) lfirst(cell))->number - 1;

		if (!row->tts_isnull[i] &&
			TupleDescAttr(row->tts_tupleDescriptor, i)->attlen == -1)
			size += (int64) toast_raw_datum_size(row->tts_values[i]);
	}
	return size;
}

/* The value holds until the current nesting level of settings ends. */
void
setting_pin(const char *name, const char *value)
{
	(void) set_config_option(name, value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE,
							 true, 0, false);
}

/* Pin the settings under which keys read back, until AtEOXact_GUC() of the result. */
int
input_settings_pin(void)
{
	int level = NewGUCNestLevel();

	setting_pin("lc_monetary", "C");
	setting_pin("IntervalStyle", "postgres");
	setting_pin("array_nulls", "on");
	return level;
}

/* What output functions read.  Set directly, they cost nothing to pin for each row. */
typedef struct OutputSettings
{
	int date_style;
	int interval_style;
	int float_digits;
	int bytea_format;
	pg_tz *time_zone;
} OutputSettings;

static OutputSettings
swap_output_settings(OutputSettings settings)
{
	OutputSettings old = {DateStyle, IntervalStyle, extra_float_digits, bytea_output,
						  session_timezone};

	DateStyle = settings.date_style;
	IntervalStyle = settings.interval_style;
	extra_float_digits = settings.float_digits;
	bytea_output = settings.bytea_format;
	session_timezone = settings.time_zone;
	return old;
}

static void
name_table(void *layout)
{
	errcontext("making an etcdwatch key and value of a row under prefix \"%.*s\"",
			   KEY_ARGS(((Layout *) layout)->table->at.prefix));
}

static text *
encode(Layout *layout, TupleTableSlot *row, Encoder encoder)
{
	static OutputSettings pinned = {USE_ISO_DATES, INTSTYLE_POSTGRES, 1,
									BYTEA_OUTPUT_HEX};
	int level = layout->has_money ? input_settings_pin() : 0;
	ErrorContextCallback context = {error_context_stack, name_table, layout};
	OutputSettings writers;
	StringInfoData out;

	if (pinned.time_zone == NULL)
		pinned.time_zone = pg_tzset("GMT");
	initStringInfo(&out);
	appendStringInfoSpaces(&out, VARHDRSZ);

	writers = swap_output_settings(pinned);
	PG_TRY();
	{
		error_context_stack = &context; /* PG_FINALLY takes it off */
		encoder(layout, row, &out);
	}
	PG_FINALLY();
	{
		(void) swap_output_settings(writers);
	}
	PG_END_TRY();

	if (level != 0)
		AtEOXact_GUC(false, level);
	SET_VARSIZE(out.data, out.len);
	return (text *) out.data;
}

/* Append a part that others follow. */
static void
key_append_part(StringInfo key, const char *part)
{
	for (; *part; part++)
	{
		if (*part == '%' || *part == '/')
			appendStringInfoString(key, *part == '%' ? "%25" : "%2F");
		else
			appendStringInfoCharMacro(key, *part);
	}
	appendStringInfoChar(key, '/');
}

text *
table_default_prefix(Oid relid)
{
	StringInfoData prefix;

	initStringInfo(&prefix);
	appendStringInfoChar(&prefix, '/');
	key_append_part(&prefix, get_namespace_name(get_rel_namespace(relid)));
	key_append_part(&prefix, get_rel_name(relid));
	return cstring_to_text(prefix.data);
}

static void
write_key(Layout *layout, TupleTableSlot *row, StringInfo out)
{
	text *prefix = layout->table->at.prefix;
	ListCell *cell;

	appendBinaryStringInfo(out, VARDATA_ANY(prefix), text_size(prefix));
	foreach(cell, layout->key)
	{
		Column *column = lfirst(cell);
		bool isnull;
		Datum value = column_value(layout, column, row, &isnull);
		char *part;

		if (isnull)
			ereport(ERROR, (errcode(ERRCODE_NOT_NULL_VIOLATION),
							errmsg("null value in a key column of tracked table \"%s\"",
								   get_rel_name(layout->table->relid))));
		if (column->json)
			json_check_printable(column->json, value);
		part = column->is_cast
				   ? TextDatumGetCString(FunctionCall1(&column->to_text, value))
				   : OutputFunctionCall(&column->to_text, value);
		if (lnext(layout->key, cell))
			key_append_part(out, part);
		else
			appendStringInfoString(out, part);
	}
}

/* The key may be too long. */
text *
encode_any_key(Layout *layout, TupleTableSlot *row)
{
	return encode(layout, row, write_key);
}

/* The row's key.  Raises if that is too long, or a part of it is NULL. */
text *
encode_key(Layout *layout, TupleTableSlot *row)
{
	text *key = encode_any_key(layout, row);

	key_check_size(text_size(key));
	return key;
}

/* Does a prefix at or below the table's stop in a key column that others follow? */
bool
key_prefix_cuts_part(const TrackedTable *table, const text *prefix)
{
	const char *bytes = VARDATA_ANY(prefix);
	int part_start = text_size(table->at.prefix);
	int parts = 1;

	for (int i = part_start; i < text_size(prefix); i++)
	{
		if (bytes[i] == '/')
		{
			parts++;
			part_start = i + 1;
		}
	}
	return parts < list_length(table->key_columns) && part_start < text_size(prefix);
}

/* The key's parts as C strings: the reverse of write_key(). */
List *
key_split(const TrackedTable *table, const text *key)
{
	char *rest = text_to_cstring(key) + text_size(table->at.prefix);
	List *parts = NIL;

	while (list_length(parts) < list_length(table->key_columns) - 1)
	{
		char *out = rest;

		parts = lappend(parts, out);
		while (*rest && *rest != '/')
		{
			bool escaped = rest[0] == '%' && rest[1] && rest[2];

			*out++ = (char) (!escaped ? rest[0] : rest[2] == 'F' ? '/' : '%');
			rest += escaped ? 3 : 1;
		}
		rest += *rest != '\0';
		*out = '\0';
	}
	return lappend(parts, rest);
}

static void
write_value(Layout *layout, TupleTableSlot *row, StringInfo out)
{
	ListCell *cell;

	appendStringInfoChar(out, '{');
	foreach(cell, layout->value)
	{
		Column *column = lfirst(cell);
		bool isnull;
		Datum value = column_value(layout, column, row, &isnull);

		appendStringInfoString(out, column->label);
		json_append(out, column->json, value, isnull);
	}
	appendStringInfoChar(out, '}');
	json_check_room(out, 0);
}

/* The row's value.  Raises if that is too large. */
text *
encode_value(Layout *layout, TupleTableSlot *row)
{
	return encode(layout, row, write_value);
}

/* Zero if the row has no lease. */
int64
encode_lease(Layout *layout, TupleTableSlot *row)
{
	bool isnull = true;
	Datum lease = layout->lease ? column_value(layout, layout->lease, row, &isnull) : 0;

	if (!isnull && DatumGetInt64(lease) == 0)
		lease_gone_error(0);
	return isnull || restored_lease_is_missing(DatumGetInt64(lease))
			   ? 0
			   : DatumGetInt64(lease);
}
