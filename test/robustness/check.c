/*
 * check.c
 *	  Runs the checks, and reports on them.
 */
#include "check.h"

#include <stdarg.h>

#define VIOLATIONS_SHOWN 3
#define ITEMS_SHOWN 30

void
require(Verdict *verdict, bool holds, const Op *op, const char *format, ...)
{
	va_list arguments;

	verdict->cases++;
	if (holds || ++verdict->violations > VIOLATIONS_SHOWN)
		return;
	printf("VIOLATION of %s: ", verdict->check);
	va_start(arguments, format);
	vprintf(format, arguments);
	va_end(arguments);
	printf("\n");
	if (op)
		op_print(op, ITEMS_SHOWN, stdout);
}

static bool
may_end_so(const Op *op)
{
	switch (op->outcome)
	{
		case OUTCOME_GONE:
		case OUTCOME_FUTURE:
			return op->kind == OP_WATCH || op->kind == OP_PAGE;
		case OUTCOME_NO_LEASE:
			return op->lease != 0;
		case OUTCOME_BUSY:
			return op->batch > 1;
		case OUTCOME_FENCED:
			return op->item_count > 0 && op->items[0].action == ITEM_HOLDS;
		default:
			return op->outcome != OUTCOME_ERROR;
	}
}

static void
check_errors(Verdict *verdict, const Model *model)
{
	FOR_EACH_OP(op, model)
		require(verdict, may_end_so(op), op, "no fault explains this error");
}

static const struct
{
	const char *name;
	void (*run)(Verdict *verdict, const Model *model);
} checks[] = {
	{"errors", check_errors},
	{"transactions", check_transactions},
	{"commit-order", check_commit_order},
	{"compares", check_compares},
	{"durability", check_durability},
	{"own-revision", check_own_revision},
	{"request-answers", check_answers},
	{"request-order", check_request_order},
	{"linearizable-reads", check_reads},
	{"paged-loads", check_pages},
	{"table-copies", check_copies},
	{"watch-ordered", check_ordered},
	{"watch-unique", check_unique},
	{"watch-complete", check_complete},
	{"watch-faithful", check_faithful},
	{"watch-atomic", check_atomic},
	{"watch-progress", check_progress},
	{"commits-announced", check_announced},
	{"cursor-resumable", check_resumable},
	{"cursor-refused", check_refusals},
	{"lease-never-early", check_never_early},
	{"lease-never-revived", check_never_revived},
	{"lease-ends", check_leases_end},
	{"lease-keys", check_lease_keys},
	{"lock-one-holder", check_one_holder},
	{"lock-tokens", check_tokens},
	{"lock-fences", check_fences},
};

static void
print_count(int64_t count, const char *what)
{
	printf("%10" PRId64 " %s\n", count, what);
}

/* These show whether the run met the hard cases at all. */
static void
describe_run(const Model *model)
{
	int64_t outcomes[OUTCOME_ERROR + 1] = {0};
	int64_t lost[ENDING_FAILOVER + 1] = {0};
	int64_t on_standby = 0, visits = 0, requests = 0, dark = 0, resumed = 0, refused = 0;

	FOR_EACH_OP(op, model)
	{
		bool old_cursor = op->cursor.origin != STANDBY_ERA && op->cursor.origin < op->era;

		outcomes[op->outcome]++;
		on_standby += op->standby;
		visits += op->gateway != 0;
		requests += op->kind == OP_REQUEST;
		dark += op->outcome == OUTCOME_OK && model_in_the_dark(model, op);
		resumed += old_cursor && op->outcome == OUTCOME_OK;
		refused += old_cursor && op->outcome == OUTCOME_GONE;
	}
	FOR_EACH_COMMIT(commit, model)
	{
		if (commit->lost_in != NEVER)
			lost[model->eras[commit->lost_in - 1].ending]++;
	}

	print_count((int64_t) model->recording->op_count, "operations");
	print_count(on_standby, "  on a standby");
	print_count(visits, "  through a gateway");
	print_count(requests, "  requests");
	print_count(outcomes[OUTCOME_BUSY], "  answered as busy");
	print_count(outcomes[OUTCOME_UNKNOWN], "  of unknown outcome");
	print_count(dark, "  in the dark, and judged only in part");
	print_count((int64_t) model->commit_count, "revisions");
	print_count(lost[ENDING_CRASH], "  seen, then lost in a crash");
	print_count(lost[ENDING_FAILOVER], "  seen, then lost in a failover");
	print_count(model->last_era, "eras");
	print_count(resumed, "cursors of an earlier era that went on");
	print_count(refused, "cursors of an earlier era that raised WL001");
}

/* Says whether every guarantee held. */
bool
check_recording(const Recording *recording)
{
	Model *model = model_build(recording);
	Verdict verdicts[lengthof(checks)];
	int64_t violations = 0;

	for (size_t i = 0; i < lengthof(checks); i++)
	{
		verdicts[i] = (Verdict){.check = checks[i].name};
		checks[i].run(&verdicts[i], model);
		violations += verdicts[i].violations;
	}
	describe_run(model);
	for (size_t i = 0; i < lengthof(checks); i++)
		printf("%-20s %-6s %10" PRId64 " cases %6" PRId64 " violations\n", checks[i].name,
			   verdicts[i].violations ? "FAILED" : "ok", verdicts[i].cases,
			   verdicts[i].violations);
	model_free(model);
	return violations == 0;
}
