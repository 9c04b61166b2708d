/*
 * compare.c
 *	  Tells whether the compares of a txn hold.
 *
 * Every key of the range must pass.  Where there is none, a key whose numbers
 * are all zero stands in, and it fails any compare of the value.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "batch/internal.h"

/* No revision gets this far. */
#define REVISION_BOUND (INT64CONST(1) << 53)

typedef struct Verdict
{
	const Claims *claims;
	const Compare *compare; /* with none, every key fails */
	bool has_keys;
} Verdict;

/* Any field but the key and the value. */
int64
version_field(const Version *version, PackedField field)
{
	switch (field)
	{
		case PACKED_VERSION:
			return version->event.version;
		case PACKED_CREATE_REVISION:
			return version->event.create_revision;
		case PACKED_MOD_REVISION:
			return version->revision;
		default:
			return version->event.lease;
	}
}

/* Of a revision that the batch has yet to get, we know only what it will lie above. */
static int
order_of_pending(int64 number)
{
	if (number >= REVISION_BOUND)
		return -1;
	if (number > atomic_revision(&space_current()->committed))
		request_again("It compares with a revision that its batch may get.");
	return 1;
}

/* "value" is given only if that is what is compared. */
static bool
passes(const Compare *compare, const Version *version, const text *value)
{
	int64 number = version_field(version, compare->field);
	int order;

	if (value != NULL)
		order = key_compare(value, compare->value);
	else if (number < 0 && compare->field != PACKED_LEASE)
		order = order_of_pending(compare->number);
	else
		order = (number > compare->number) - (number < compare->number);

	switch (compare->relation)
	{
		case PACKED_EQUAL:
			return order == 0;
		case PACKED_NOT_EQUAL:
			return order != 0;
		case PACKED_LESS:
			return order < 0;
		default:
			return order > 0;
	}
}

static bool
judge_stored(KeyReader *reader, Version *version, void *arg)
{
	Verdict *verdict = arg;
	const Compare *compare = verdict->compare;

	if (claims_find(verdict->claims, version->event.key))
		return true;
	verdict->has_keys = true;
	return compare && passes(compare, version,
							 compare->field == PACKED_VALUE
								 ? pg_detoast_datum_packed(reader_value(reader, version))
								 : NULL);
}

static bool
unclaimed_keys_pass(const View *view, const KeyRange *range, Verdict *verdict)
{
	KeyReader reader;
	bool all;

	if (view->point == NULL)
		request_again("A key that it names is locked by an open transaction.");
	reader.rights = rights_to_read(range, view->revision);
	reader_open(&reader, view->point, false);
	all = reader_visit(&reader, range, view->revision, judge_stored, verdict);
	reader_close(&reader);
	return all;
}

/* Is the range one key, which no other transaction can write? */
bool
view_has_locked(const View *view, const KeyRange *range)
{
	return range_is_one_key(range) && claims_find(view->claims, range->low);
}

/* Does the range hold a key that the batch has not locked? */
bool
view_has_unclaimed_key(const View *view, const KeyRange *range)
{
	return !unclaimed_keys_pass(view, range, &(Verdict){.claims = view->claims});
}

/* Raises 40001 if that cannot be told without waiting. */
bool
compare_holds(const View *view, const Compare *compare)
{
	Verdict verdict = {view->claims, compare, false};
	bool by_value = compare->field == PACKED_VALUE;

	for_each_claim(claim, view->claims, &compare->range)
	{
		CHECK_FOR_INTERRUPTS();
		if (claim->busy && range_is_one_key(&compare->range))
			request_again("A key that it compares is locked by an open transaction.");
		if (claim->busy || !version_is_live(&claim->version))
			continue;
		if (!passes(compare, &claim->version, by_value ? claim_value(claim) : NULL))
			return false;
		verdict.has_keys = true;
	}

	if (!view_has_locked(view, &compare->range) &&
		!unclaimed_keys_pass(view, &compare->range, &verdict))
		return false;
	return verdict.has_keys || (!by_value && passes(compare, &(Version){0}, NULL));
}
