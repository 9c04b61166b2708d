/*
 * sizes.c
 *	  history_sizes(): what each prefix takes of history.
 *
 * A key counts for its table, also one that is no longer tracked.  Any other
 * counts for the next part of its path.  The keys of a table follow each other,
 * and so do those of a part, but for tables in between.
 */
#include "postgres.h"

#include "commands/dbcommands.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "api/api.h"
#include "store/aging.h"

PG_FUNCTION_INFO_V1(etcdwatch_history_sizes);

typedef struct Tally
{
	text *prefix; /* NULL while it is empty */
	HistorySize size;
} Tally;

typedef struct Survey
{
	ResultSet result;
	text *prefix;
	List *generations;
	Tally table;
	Tally part;
	Tally rest; /* keys without a further part */
} Survey;

static void
send_tally(ResultSet *result, Tally *tally)
{
	if (tally->prefix == NULL)
		return;
	result_add_text(result, cstring_to_text(key_shown(tally->prefix)));
	result_add(result, Int64GetDatum(tally->size.keys), false);
	result_add(result, Int64GetDatum(tally->size.current_bytes), false);
	result_add(result, Int64GetDatum(tally->size.old_versions), false);
	result_add(result, Int64GetDatum(tally->size.history_bytes), false);
	result_send(result);
	pfree(tally->prefix);
	*tally = (Tally){0};
}

/* Make the tally that of the key's first bytes, unless it is. */
static HistorySize *
enter_tally(Survey *survey, Tally *tally, const text *key, int size)
{
	if (tally->prefix &&
		(text_size(tally->prefix) != size || !key_has_prefix(key, tally->prefix)))
		send_tally(&survey->result, tally);
	if (tally->prefix == NULL)
		tally->prefix = cstring_to_text_with_len(VARDATA_ANY(key), size);
	return &tally->size;
}

static HistorySize *
totals_for(const text *key, void *arg)
{
	Survey *survey = arg;
	Prefixed *table = prefixes_covering(survey->generations, key);
	const char *bytes = VARDATA_ANY(key);
	int start = text_size(survey->prefix) + 1; /* a slash just there ends no part */
	const char *slash;

	while (table && table->outer)
		table = table->outer;
	if (table)
		return enter_tally(survey, &survey->table, key, text_size(table->prefix));

	slash = start < text_size(key) ? memchr(bytes + start, '/', text_size(key) - start)
								   : NULL;
	if (slash)
		return enter_tally(survey, &survey->part, key, (int) (slash - bytes) + 1);
	return enter_tally(survey, &survey->rest, key, text_size(survey->prefix));
}

Datum
etcdwatch_history_sizes(PG_FUNCTION_ARGS)
{
	Survey survey = {.prefix = arg_prefix(fcinfo, 0, "prefix")};
	KeyRange range = range_of_prefix(survey.prefix);

	(void) space_current();

	/* Part by part, one could spell out every key. */
	if (text_size(survey.prefix) > 0 && !rights_own_database())
		aclcheck_error(ACLCHECK_NOT_OWNER, OBJECT_DATABASE,
					   get_database_name(MyDatabaseId));

	result_begin(&survey.result, fcinfo);
	survey.generations = generations_cached();
	history_measure(&range, totals_for, &survey);
	send_tally(&survey.result, &survey.table);
	send_tally(&survey.result, &survey.part);
	send_tally(&survey.result, &survey.rest);
	return (Datum) 0;
}
