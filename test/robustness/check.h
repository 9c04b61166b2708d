/*
 * check.h
 *	  Judges a recording: one check for each guarantee.
 */
#ifndef ROBUSTNESS_CHECK_H
#define ROBUSTNESS_CHECK_H

#include "model.h"

typedef struct Verdict
{
	const char *check;
	int64_t cases; /* to which the check applied */
	int64_t violations;
} Verdict;

extern bool check_recording(const Recording *recording);

/* Counts a case, and reports it unless it holds. The operation may be NULL. */
extern void require(Verdict *verdict, bool holds, const Op *op, const char *format, ...)
	PRINTF_LIKE(4, 5);

/* check_write.c */
extern void check_transactions(Verdict *verdict, const Model *model);
extern void check_commit_order(Verdict *verdict, const Model *model);
extern void check_compares(Verdict *verdict, const Model *model);
extern void check_durability(Verdict *verdict, const Model *model);

/* check_request.c */
extern void check_answers(Verdict *verdict, const Model *model);
extern void check_request_order(Verdict *verdict, const Model *model);
extern void check_own_revision(Verdict *verdict, const Model *model);

/* check_read.c */
extern void check_reads(Verdict *verdict, const Model *model);
extern void check_pages(Verdict *verdict, const Model *model);
extern void check_copies(Verdict *verdict, const Model *model);
extern bool shown_in_time(const Model *model, const Op *op, int64_t floor,
						  bool (*matches)(const Model *, const Op *, const Item *,
										  int64_t),
						  const Item *item);

/* check_watch.c */
extern void check_ordered(Verdict *verdict, const Model *model);
extern void check_unique(Verdict *verdict, const Model *model);
extern void check_complete(Verdict *verdict, const Model *model);
extern void check_faithful(Verdict *verdict, const Model *model);
extern void check_atomic(Verdict *verdict, const Model *model);
extern void check_progress(Verdict *verdict, const Model *model);
extern void check_announced(Verdict *verdict, const Model *model);

/* check_cursor.c */
extern void check_resumable(Verdict *verdict, const Model *model);
extern void check_refusals(Verdict *verdict, const Model *model);

/* check_lease.c */
extern void check_never_early(Verdict *verdict, const Model *model);
extern void check_never_revived(Verdict *verdict, const Model *model);
extern void check_leases_end(Verdict *verdict, const Model *model);
extern void check_lease_keys(Verdict *verdict, const Model *model);

/* check_lock.c */
extern void check_one_holder(Verdict *verdict, const Model *model);
extern void check_tokens(Verdict *verdict, const Model *model);
extern void check_fences(Verdict *verdict, const Model *model);

#endif
