/*
 * session.c
 *	  A client's connection, which turns statements into recorded operations.
 */
#include "session.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "cluster.h"

#define MAX_PARAMETERS 12
#define BYTEA_OID 17
#define MAX_UNEXPLAINED 20
#define VALUES_PER_CLIENT INT64_C(1000000000)

void
session_close(Session *session)
{
	PQclear(session->result);
	PQfinish(session->conn);
	PQfreemem(session->unescaped);
	session->unescaped = NULL;
	session->result = NULL;
	session->conn = NULL;
}

void
session_leave_gateway(Session *session)
{
	if (session->channel)
		grpc_close(session->channel);
	session->channel = NULL;
}

/* Prints what a recording has no room for, and gives the outcome. */
int64_t
unexplained_error(const char *format, ...)
{
	static atomic_int count;
	va_list arguments;

	if (++count > MAX_UNEXPLAINED)
		die("too many errors that no fault explains");
	va_start(arguments, format);
	vfprintf(stderr, format, arguments);
	va_end(arguments);
	return OUTCOME_ERROR;
}

static bool
is_usable(const Session *session, const Scene *scene)
{
	if (session->conn == NULL)
		return false;
	if (session->on_standby)
		return session->wants_standby;
	return session->era == scene->era && !(session->wants_standby && scene->standby_port);
}

static void
try_to_connect(Session *session, const Scene *before)
{
	Scene after;

	session_close(session);
	if (before->open)
	{
		session->era = before->era;
		session->on_standby = session->wants_standby && before->standby_port != 0;
		session->conn = node_connect(session->on_standby ? before->standby_port
														 : before->primary_port,
									 session->role);
	}
	after = stage_scene();
	if (session->conn == NULL || !after.open || after.era != before->era)
	{
		session_close(session);
		pause_for(5 * MILLISECOND);
	}
}

/*
 * The start is taken before the era is looked at, so that no operation on an old
 * primary seems to have begun after one on its successor ended.
 */
Op
session_begin(Session *session, int64_t kind)
{
	for (;;)
	{
		int64_t start = now();
		Scene scene = stage_scene();

		if (is_usable(session, &scene))
			return (Op){.kind = kind,
						.client = session->client,
						.standby = session->on_standby,
						.start = start};
		try_to_connect(session, &scene);
	}
}

/* The outcome that an error stands for. */
int64_t
session_classify(const Session *session, const Op *op, const char *sqlstate,
				 const char *message)
{
	static const struct
	{
		const char *sqlstate;
		const char *message;
		int64_t outcome;
	} expected[] = {
		{"WL001", "", OUTCOME_GONE},
		{"WL002", "", OUTCOME_FUTURE},
		{"WL003", "", OUTCOME_NO_LEASE},
		{"WL004", "", OUTCOME_FENCED},
		{"57014", "user request", OUTCOME_FAILED},
		{"XX000", "injected error", OUTCOME_FAILED},
		{"40P01", "", OUTCOME_FAILED},
		{"40001", "conflict with recovery", OUTCOME_FAILED},
		{"40001", "range", OUTCOME_FAILED},
		{"40003", "", OUTCOME_UNKNOWN},
		{"57P0", "", OUTCOME_UNKNOWN},
	};

	/* Only libpq's own errors, such as a lost connection, have no SQLSTATE. */
	if (sqlstate == NULL)
		return OUTCOME_UNKNOWN;

	/* A batch commits by itself, and can be cancelled after that. */
	if (op->kind == OP_REQUEST && strcmp(sqlstate, "57014") == 0 &&
		now() < op->start + PATIENCE / 2)
		return OUTCOME_UNKNOWN;
	for (size_t i = 0; i < lengthof(expected); i++)
	{
		if (strncmp(sqlstate, expected[i].sqlstate, strlen(expected[i].sqlstate)) == 0 &&
			strstr(message, expected[i].message))
			return expected[i].outcome;
	}

	/* A timeout that comes long before its time is the work of a jump of the clock. */
	if (strstr(message, "statement timeout") && now() < op->start + PATIENCE / 2)
		return OUTCOME_FAILED;
	if (reports_shortage(message) && op->start <= stage_scene().short_until)
	{
		/* Sending the answer of a batch that has committed takes memory too. */
		bool may_follow_commit = op->kind == OP_REQUEST && strcmp(sqlstate, "53200") == 0;

		return PQstatus(session->conn) == CONNECTION_OK && !may_follow_commit
				   ? OUTCOME_FAILED
				   : OUTCOME_UNKNOWN;
	}
	return unexplained_error("%s %" PRId64 " in era %" PRId64 " got %s %s", session->role,
							 session->client, session->era, sqlstate, message);
}

/*
 * Runs a statement of the operation, unless an earlier one failed. Each letter of
 * "types" describes a parameter: s is a string or NULL, b a PackedBytes for text or
 * bytea, i an int64_t, and n an int64_t for which 0 stands for NULL.
 */
bool
session_query(Session *session, Op *op, const char *sql, const char *types, ...)
{
	const char *values[MAX_PARAMETERS];
	int lengths[MAX_PARAMETERS] = {0};
	int binary[MAX_PARAMETERS] = {0};
	char numbers[MAX_PARAMETERS][24];
	va_list arguments;
	int count;

	if (op->outcome != OUTCOME_OK)
		return false;

	va_start(arguments, types);
	for (count = 0; types[count]; count++)
	{
		int64_t number;

		if (types[count] == 'b')
		{
			PackedBytes bytes = va_arg(arguments, PackedBytes);

			values[count] = bytes.data;
			lengths[count] = (int) bytes.length;
			binary[count] = true;
			continue;
		}
		if (types[count] == 's')
		{
			values[count] = va_arg(arguments, const char *);
			continue;
		}
		number = va_arg(arguments, int64_t);
		snprintf(numbers[count], sizeof(numbers[count]), "%" PRId64, number);
		values[count] = types[count] == 'n' && number == 0 ? NULL : numbers[count];
	}
	va_end(arguments);

	PQclear(session->result);
	session->result =
		PQexecParams(session->conn, sql, count, NULL, values, lengths, binary, 0);
	if (PQresultStatus(session->result) != PGRES_TUPLES_OK &&
		PQresultStatus(session->result) != PGRES_COMMAND_OK)
		op->outcome = session_classify(
			session, op, PQresultErrorField(session->result, PG_DIAG_SQLSTATE),
			PQerrorMessage(session->conn));
	return op->outcome == OUTCOME_OK;
}

/* Records the operation, and says whether it succeeded. */
bool
session_end(Session *session, Op *op)
{
	PGTransactionStatusType status = PQtransactionStatus(session->conn);

	if (op->kind == OP_WRITE && op->commit == 0 && op->outcome == OUTCOME_UNKNOWN)
		op->outcome = OUTCOME_FAILED;
	if (status == PQTRANS_INTRANS || status == PQTRANS_INERROR)
		PQclear(PQexec(session->conn, "ROLLBACK"));
	stage_record(op, session->era);

	if (PQtransactionStatus(session->conn) != PQTRANS_IDLE ||
		op->outcome == OUTCOME_UNKNOWN || (op->standby && op->era != STANDBY_ERA))
		session_close(session);
	return op->outcome == OUTCOME_OK;
}

int64_t
session_new_value(Session *session)
{
	return session->client * VALUES_PER_CLIENT + ++session->values_written;
}

/* NULL if the column is null or missing. */
static const char *
column_text(const Session *session, int row, const char *column)
{
	int number = PQfnumber(session->result, column);

	if (number < 0 || row >= PQntuples(session->result) ||
		PQgetisnull(session->result, row, number))
		return NULL;
	return PQgetvalue(session->result, row, number);
}

/* A bigint or boolean of the last result; 0 if it is null or missing. */
int64_t
session_number(const Session *session, int row, const char *column)
{
	const char *text = column_text(session, row, column);

	if (text == NULL)
		return 0;
	return strcmp(text, "t") == 0 ? 1 : strtoll(text, NULL, 10);
}

/* A text or bytea of the last result, until the next call; none if null or missing. */
PackedBytes
session_bytes(Session *session, int row, const char *column)
{
	const char *text = column_text(session, row, column);
	size_t length;

	if (text == NULL)
		return (PackedBytes){0};
	if (PQftype(session->result, PQfnumber(session->result, column)) != BYTEA_OID)
		return text_bytes(text);
	PQfreemem(session->unescaped);
	session->unescaped = PQunescapeBytea((const unsigned char *) text, &length);
	if (session->unescaped == NULL)
		die("out of memory");
	return (PackedBytes){(const char *) session->unescaped, length};
}

/* A key that nobody wrote gives 0, and fails the operation. */
int64_t
session_known_key(Op *op, PackedBytes key)
{
	int64_t number = key_number(key);

	if (number == 0)
		op->outcome = unexplained_error("the server made up the key \"%.*s\"\n",
										(int) key.length, key.length ? key.data : "");
	return number;
}

/* 0 for null. */
int64_t
session_key(Session *session, Op *op, int row)
{
	PackedBytes key = session_bytes(session, row, "key");

	return key.data ? session_known_key(op, key) : 0;
}

static int64_t
column_value(Session *session, int row, const char *column, int64_t key)
{
	PackedBytes value = session_bytes(session, row, column);

	return value.data ? value_number(key, value) : NO_VALUE;
}

/* Adds an entry or event of the last result to the operation. */
void
session_add_row(Session *session, Op *op, int row)
{
	const char *type = column_text(session, row, "type");
	int64_t key = session_key(session, op, row);
	Item *item;

	if (key == 0)
	{
		op->outcome = OUTCOME_ERROR;
		return;
	}
	item = op_add(op, !type || strcmp(type, "put") == 0 ? ITEM_PUT : ITEM_DELETE, key);
	item->revision = session_number(session, row, type ? "revision" : "mod_revision");
	item->value = column_value(session, row, "value", key);
	item->prev = column_value(session, row, "prev_value", key);
	item->create = session_number(session, row, "create_revision");
	item->version = session_number(session, row, "version");
	item->lease = session_number(session, row, "lease");
}
