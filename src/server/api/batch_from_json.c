/*
 * batch_from_json.c
 *	  Reads requests from JSON.
 *
 * A member that nothing asks for is refused, since a misspelt compare or option
 * would otherwise change what a request does without a word.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/fmgrprotos.h"

#include "api/batch_forms.h"

/* An object that is being read. */
typedef struct Members
{
	JsonbContainer *object;
	const char *what;
	List *asked; /* names */
	uint32 found;
} Members;

static const char *const field_names[] = {
	[PACKED_KEY] = "key",
	[PACKED_VERSION] = "version",
	[PACKED_CREATE_REVISION] = "create_revision",
	[PACKED_MOD_REVISION] = "mod_revision",
	[PACKED_VALUE] = "value",
	[PACKED_LEASE] = "lease",
};

NO_RETURN static void
refuse(const char *name, const char *shape)
{
	ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("%s must be %s", name, shape)));
	pg_unreachable();
}

/* A macro, so that a name is quoted only for an error. */
#define require(condition, name, shape) ((condition) ? (void) 0 : refuse(name, shape))

static char *
quoted(const char *name)
{
	return psprintf("\"%s\"", name);
}

static bool
is_object(const JsonbValue *value)
{
	return value->type == jbvBinary && JsonContainerIsObject(value->val.binary.data);
}

static Members
members_of(const JsonbValue *value, const char *what)
{
	require(is_object(value), what, "a JSON object");
	return (Members){value->val.binary.data, what};
}

static JsonbValue *
peek(JsonbContainer *object, const char *name)
{
	return getKeyJsonValueFromContainer(object, name, (int) strlen(name), NULL);
}

/* NULL if the member is absent or null.  Ask for each name once. */
static JsonbValue *
member(Members *members, const char *name)
{
	JsonbValue *value = peek(members->object, name);

	members->asked = lappend(members->asked, makeString(unconstify(char *, name)));
	members->found += value != NULL;
	return value && value->type != jbvNull ? value : NULL;
}

static void
refuse_other_members(Members *members)
{
	JsonbIterator *iterator;
	JsonbIteratorToken token;
	JsonbValue key;

	if (members->found == JsonContainerSize(members->object))
		return;
	iterator = JsonbIteratorInit(members->object);
	while ((token = JsonbIteratorNext(&iterator, &key, true)) != WJB_DONE)
	{
		char *name =
			token == WJB_KEY ? pnstrdup(key.val.string.val, key.val.string.len) : NULL;

		if (name && !list_member(members->asked, makeString(name)))
			ereport(ERROR,
					(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					 errmsg("%s cannot have a member \"%s\"", members->what, name)));
	}
}

static text *
string_of(const JsonbValue *value)
{
	return cstring_to_text_with_len(value->val.string.val, value->val.string.len);
}

/* A string, or {"base64": string} for any bytes.  NULL if it is absent. */
static text *
member_bytes(Members *members, const char *name)
{
	JsonbValue *value = member(members, name);

	if (value == NULL || value->type == jbvString)
		return value ? string_of(value) : NULL;

	value = is_object(value) && JsonContainerSize(value->val.binary.data) == 1
				? peek(value->val.binary.data, "base64")
				: NULL;
	require(value && value->type == jbvString, quoted(name),
			"a string, or {\"base64\": string}");
	return DatumGetByteaPP(DirectFunctionCall2(
		binary_decode, PointerGetDatum(string_of(value)), CStringGetTextDatum("base64")));
}

static text *
member_required_bytes(Members *members, const char *name)
{
	text *bytes = member_bytes(members, name);

	require(bytes != NULL, quoted(name), "given");
	return bytes;
}

/* Drivers hand out a bigint as a string, so one will do.  Zero if it is absent. */
static int64
member_number(Members *members, const char *name)
{
	JsonbValue *value = member(members, name);

	if (value == NULL)
		return 0;
	require(value->type == jbvNumeric || value->type == jbvString, quoted(name),
			"an integer");
	return pg_strtoint64(value->type == jbvString
							 ? text_to_cstring(string_of(value))
							 : numeric_normalize(value->val.numeric));
}

static int
member_flag(Members *members, const char *name, int flag)
{
	JsonbValue *value = member(members, name);

	require(value == NULL || value->type == jbvBool, quoted(name), "true or false");
	return value && value->val.boolean ? flag : 0;
}

/* The index of the member's value among the choices; the first, if it is absent. */
static int
member_choice(Members *members, const char *name, const char *const *choices, int count)
{
	text *value = member_bytes(members, name);
	StringInfoData all;

	initStringInfo(&all);
	for (int i = 0; i < count; i++)
	{
		if (value == NULL || key_compare(value, cstring_to_text(choices[i])) == 0)
			return i;
		appendStringInfo(&all, "%s\"%s\"", i == 0 ? "one of " : ", ", choices[i]);
	}
	refuse(quoted(name), all.data);
}

static KeyRange
member_range(Members *members, const char *name)
{
	text *key = member_required_bytes(members, name);
	text *end = member_bytes(members, "to_key");

	if (!member_flag(members, "prefix", 1))
		return span_range(key, end);
	require(end == NULL, "\"to_key\"", "left out with \"prefix\"");
	return range_of_prefix(key);
}

static void *
read_compare(const JsonbValue *value, int depth)
{
	static const char *const relations[] = {"=", "!=", "<", ">"};
	Members members = members_of(value, "a compare");
	Compare *compare = palloc0(sizeof(Compare));

	compare->range = member_range(&members, "key");
	compare->relation = (PackedRelation)
		relations[member_choice(&members, "op", relations, lengthof(relations))][0];

	/* A second field is left over, and so refused. */
	for (PackedField field = PACKED_VERSION; field <= PACKED_LEASE && !compare->field;
		 field++)
	{
		if (peek(members.object, field_names[field]))
			compare->field = field;
	}
	if (compare->field == PACKED_VALUE)
		compare->value = member_required_bytes(&members, "value");
	else if (compare->field != PACKED_KEY)
		compare->number = member_number(&members, field_names[compare->field]);

	refuse_other_members(&members);
	require(
		compare->field != PACKED_KEY,
		"one of \"version\", \"create_revision\", \"mod_revision\", \"value\" and \"lease\"",
		"given in a compare");
	return compare;
}

static bool
is_array(JsonbContainer *container)
{
	return JsonContainerIsArray(container) && !JsonContainerIsScalar(container);
}

static List *
member_list(Members *members, const char *name,
			void *(*read_item)(const JsonbValue *value, int depth), int depth)
{
	JsonbValue *value = member(members, name);
	List *items = NIL;

	if (value == NULL)
		return NIL;
	require(value->type == jbvBinary && is_array(value->val.binary.data), quoted(name),
			"an array");
	for (uint32 i = 0; i < JsonContainerSize(value->val.binary.data); i++)
	{
		CHECK_FOR_INTERRUPTS();
		items = lappend(
			items,
			read_item(getIthJsonbValueFromContainer(value->val.binary.data, i), depth));
	}
	return items;
}

static void
read_get(Members *members, Operation *operation)
{
	GetOptions *get = &operation->get;

	operation->range = member_range(members, "get");
	operation->flags = member_flag(members, "keys_only", PACKED_KEYS_ONLY) |
					   member_flag(members, "count", PACKED_COUNT) |
					   member_flag(members, "count_only", PACKED_COUNT | PACKED_NO_ROWS) |
					   member_flag(members, "descending", PACKED_DESCENDING);
	get->sort = member_choice(members, "sort_by", field_names, lengthof(field_names));
	get->revision = member_number(members, "at_revision");
	get->max_rows = member_number(members, "max_rows");
	get->max_bytes = member_number(members, "max_bytes");
	get->min_mod = member_number(members, "min_mod_revision");
	get->max_mod = member_number(members, "max_mod_revision");
	get->min_create = member_number(members, "min_create_revision");
	get->max_create = member_number(members, "max_create_revision");
}

static void
read_put(Members *members, Operation *operation)
{
	operation->range = range_of_key(member_required_bytes(members, "put"));
	operation->flags = member_flag(members, "prev_kv", PACKED_PREVIOUS) |
					   member_flag(members, "ignore_value", PACKED_KEEP_VALUE) |
					   member_flag(members, "ignore_lease", PACKED_KEEP_LEASE);
	operation->put.lease = member_number(members, "lease");
	operation->put.value = operation->flags & PACKED_KEEP_VALUE
							   ? member_bytes(members, "value")
							   : member_required_bytes(members, "value");
}

static void
read_delete(Members *members, Operation *operation)
{
	operation->range = member_range(members, "delete");
	operation->flags = member_flag(members, "prev_kv", PACKED_PREVIOUS);
}

static void *read_operation(const JsonbValue *value, int depth);

static Operation *
read_as(PackedKind kind, const JsonbValue *value, const char *what, int depth)
{
	Members members = members_of(value, what);
	Operation *operation = palloc0(sizeof(Operation));

	operation->kind = kind;
	if (kind == PACKED_GET)
		read_get(&members, operation);
	else if (kind == PACKED_PUT)
		read_put(&members, operation);
	else if (kind == PACKED_DELETE)
		read_delete(&members, operation);
	else
	{
		operation_check_depth(depth + 1);
		operation->txn.compares = member_list(&members, "if", read_compare, depth + 1);
		operation->txn.success = member_list(&members, "then", read_operation, depth + 1);
		operation->txn.failure = member_list(&members, "else", read_operation, depth + 1);
	}
	refuse_other_members(&members);
	return operation;
}

static void *
read_operation(const JsonbValue *value, int depth)
{
	JsonbContainer *object = members_of(value, "an operation").object;

	if (peek(object, "get"))
		return read_as(PACKED_GET, value, "a get", depth);
	if (peek(object, "put"))
		return read_as(PACKED_PUT, value, "a put", depth);
	if (peek(object, "delete"))
		return read_as(PACKED_DELETE, value, "a delete", depth);
	return read_as(PACKED_TXN, value,
				   "an operation without \"get\", \"put\" or \"delete\"", depth);
}

static void
read_each(void *batch)
{
	Request *request;

	while ((request = batch_next(batch)) != NULL)
		request->operation = read_operation(request->source, 0);
}

/* Read an array of requests.  One that is malformed fails alone. */
void
json_read_requests(Batch *batch, Jsonb *requests)
{
	require(is_array(&requests->root), "argument \"requests\"", "a JSON array");
	batch_check_count(JB_ROOT_COUNT(requests));

	batch->count = (int) JB_ROOT_COUNT(requests);
	batch->requests = palloc0(batch->count * sizeof(Request));
	for (int i = 0; i < batch->count; i++)
		batch->requests[i].source = getIthJsonbValueFromContainer(&requests->root, i);
	batch_pass(batch, read_each, batch);
}

/* Make a batch of one txn. */
void
json_read_txn(Batch *batch, Jsonb *txn)
{
	JsonbValue value;

	JsonbToJsonbValue(txn, &value);
	batch->count = 1;
	batch->requests = palloc0(sizeof(Request));
	batch->requests->operation = read_as(PACKED_TXN, &value, "a txn", 0);
}
