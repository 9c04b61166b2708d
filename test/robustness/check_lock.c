/*
 * check_lock.c
 *	  Guarantees about locks.
 */
#include "check.h"

/* A lock is taken only when it is free. */
void
check_one_holder(Verdict *verdict, const Model *model)
{
	FOR_EACH_COMMIT(commit, model)
	{
		FOR_EACH_ITEM(event, commit->events, commit->event_count)
		{
			if (event->action == ITEM_PUT && key_group(event->key) == GROUP_LOCK)
				require(verdict, event->prev == NO_VALUE, commit->write,
						"revision %" PRId64 " gave %s a second holder", commit->revision,
						key_name(event->key));
		}
	}
}

static bool
has_token(const Op *op)
{
	return op && op->token != 0 && op->item_count > 0;
}

/* Tokens rise from holder to holder, and past those of holders whom a crash lost. */
void
check_tokens(Verdict *verdict, const Model *model)
{
	int64_t of_last_holder[KEY_LIMIT] = {0};
	const Op *highest[KEY_LIMIT] = {0};

	FOR_EACH_COMMIT(commit, model)
	{
		const Op *op = commit->write;

		if (!has_token(op))
			continue;
		require(verdict, op->token > of_last_holder[op->items[0].key], op,
				"an earlier holder had token %" PRId64, of_last_holder[op->items[0].key]);
		of_last_holder[op->items[0].key] = op->token;
	}
	FOR_EACH_OP(op, model)
	{
		const Op **rival = has_token(op) ? &highest[op->items[0].key] : NULL;

		if (rival && *rival && (*rival)->end < op->start)
			require(verdict, op->token > (*rival)->token, op,
					"token %" PRId64 " had been given out", (*rival)->token);
		if (rival && (*rival == NULL || op->token > (*rival)->token))
			*rival = op;
	}
}

/* A fenced write, like an unlock, commits only while its holder has the lock. */
void
check_fences(Verdict *verdict, const Model *model)
{
	FOR_EACH_COMMIT(commit, model)
	{
		const Op *op = commit->write;
		const Item *holder;

		if (!op || op->items[0].action != ITEM_HOLDS)
			continue;
		holder = model_entry(model, op->items[0].key, commit->revision - 1, op->era);
		require(verdict, holder && holder->value == op->items[0].value, op,
				"the lock had passed on before revision %" PRId64, commit->revision);
	}
}
