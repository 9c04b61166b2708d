/*
 * get.c
 *	  The get of a batch: a range, then filters, then order, then the limit.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "batch/internal.h"

typedef struct Get
{
	Batch *batch;
	Response *response;
	const GetOptions *options;
	bool descending;
	KeyPage page;

	/* If the order is not the index's: the best so far, with the revision of each. */
	bool sorts;
	MemoryContext context;
	struct Candidate *candidates;
	int64 count;
	int64 capacity;
	int64 bytes;
	bool has_dropped;
} Get;

typedef struct Candidate
{
	Version version; /* it has its value only if that decides the order */
	int64 read_at;
} Candidate;

static void
deliver(const Version *version, void *arg)
{
	Get *get = arg;

	response_add_entry(get->batch, get->response, version);
}

static bool
is_within(int64 revision, int64 least, int64 most)
{
	return revision >= least && (most == 0 || revision <= most);
}

static int
compare_candidates(const void *a, const void *b, void *arg)
{
	const Version *first = &((const Candidate *) a)->version;
	const Version *second = &((const Candidate *) b)->version;
	const Get *get = arg;
	PackedField field = get->options->sort;
	int by_key = key_compare(first->event.key, second->event.key);
	int order = by_key;

	if (field == PACKED_VALUE)
		order = key_compare(first->event.value, second->event.value);
	else if (field != PACKED_KEY)
		order = (version_field(first, field) > version_field(second, field)) -
				(version_field(first, field) < version_field(second, field));

	if (order == 0)
		return by_key;
	return (order < 0) == get->descending ? 1 : -1;
}

static int64
candidate_size(const Candidate *candidate)
{
	const Event *event = &candidate->version.event;

	return (int64) sizeof(Candidate) + text_size(event->key) + text_size(event->value);
}

static void
keep_best(Get *get)
{
	qsort_interruptible(get->candidates, get->count, sizeof(Candidate),
						compare_candidates, get);
	get->has_dropped |= get->count > get->page.max_rows;
	for (; get->count > get->page.max_rows; get->count--)
	{
		Event *dropped = &get->candidates[get->count - 1].version.event;

		get->bytes -= candidate_size(&get->candidates[get->count - 1]);
		pfree(dropped->key);
		if (dropped->value)
			pfree(dropped->value);
	}
}

/* The candidates may take twice the room of a result, and once when they are weeded. */
static void
limit_memory(Get *get)
{
	int64 most = get->batch->max_result_bytes;

	if (get->bytes <= 2 * most)
		return;
	keep_best(get);
	if (get->bytes > most)
		ereport(ERROR,
				(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED), errmsg("too much to sort"),
				 errdetail("The keys and values that it must hold exceed %lld bytes.",
						   (long long) most),
				 errhint("Lower max_rows, or read in the order of keys.")));
}

static void
add_candidate(Get *get, KeyReader *reader, const Version *version)
{
	MemoryContext caller = MemoryContextSwitchTo(get->context);
	Candidate *candidate;

	if (get->count == get->capacity && get->count / 2 > get->page.max_rows)
		keep_best(get);
	else if (get->count == get->capacity)
	{
		get->capacity *= 2;
		get->candidates =
			repalloc_huge(get->candidates, get->capacity * sizeof(Candidate));
	}

	candidate = &get->candidates[get->count++];
	*candidate = (Candidate){*version, reader->history.at_revision};
	candidate->version.event.key = text_copy(version->event.key);
	if (get->options->sort == PACKED_VALUE)
		candidate->version.event.value =
			pg_detoast_datum_copy(reader_value(reader, version));
	MemoryContextSwitchTo(caller);
	get->bytes += candidate_size(candidate);
	limit_memory(get);
}

static bool
visit(KeyReader *reader, Version *version, void *arg)
{
	Get *get = arg;
	const GetOptions *options = get->options;

	if (!is_within(version->revision, options->min_mod, options->max_mod) ||
		!is_within(version->event.create_revision, options->min_create,
				   options->max_create))
		return true;
	if (!get->sorts)
		return page_add(reader, version, &get->page);
	add_candidate(get, reader, version);
	return true;
}

/* A stretch of the range, all of which is read at one revision. */
typedef struct Stretch
{
	KeyRange range;
	int64 revision;
} Stretch;

static void
read_rows(Get *get, KeyReader *reader, const Stretch *stretches, int count)
{
	if (get->sorts)
	{
		get->context = AllocSetContextCreate(CurrentMemoryContext, "etcdwatch sort",
											 ALLOCSET_DEFAULT_SIZES);
		get->capacity = 16;
		get->candidates =
			MemoryContextAlloc(get->context, get->capacity * sizeof(Candidate));
	}

	for (int i = 0; i < count && !get->page.more; i++)
		(void) reader_visit(reader, &stretches[i].range, stretches[i].revision, visit,
							get);

	if (!get->sorts)
		return;
	keep_best(get);
	for (int64 i = 0; i < get->count && !get->page.more; i++)
	{
		KeyRange key = range_of_key(get->candidates[i].version.event.key);

		(void) reader_visit(reader, &key, get->candidates[i].read_at, page_add,
							&get->page);
	}
	get->page.more |= get->has_dropped;
	MemoryContextDelete(get->context);
}

/* Cut a range at the edges of the written keys in it, and count the parts. */
static int
cut_range(Stretch *stretches, KeyRange rest, int64 revision, const KeySet *written)
{
	int count = 0;

	for (int i = 0; written && i < written->count; i++)
	{
		KeyRange part = written->ranges[i];

		stretches[count++] = (Stretch){{rest.low, part.low}, revision - 1};
		stretches[count++] = (Stretch){part, revision};
		if (part.high == NULL)
			return count;
		rest.low = part.high;
	}
	stretches[count++] = (Stretch){rest, written ? revision - 1 : revision};
	return count;
}

/*
 * Fill in the response to a get, at its own revision if it names one.  Otherwise
 * read at "revision".  If that is the request's own, "written" has the keys of the
 * range that the request had written by then, and the others are read as they were.
 */
void
get_read(Batch *batch, KeyReader *reader, Response *response, int64 revision,
		 const KeySet *written)
{
	const Operation *operation = response->operation;
	const GetOptions *options = &operation->get;
	Stretch *stretches = palloc((written ? 2 * written->count + 1 : 1) * sizeof(Stretch));
	Get get = {batch, response, options, (operation->flags & PACKED_DESCENDING) != 0};
	bool filters = (options->min_mod | options->max_mod | options->min_create |
					options->max_create) != 0;
	bool has_rows = !(operation->flags & PACKED_NO_ROWS);
	int count;

	if (options->revision != 0)
		revision = options->revision;
	reader->rights = rights_to_read(
		&operation->range, Min(revision - (written != NULL), reader->point->head));
	if (options->revision != 0)
		read_check_usable(reader->point, revision, revision);
	count = cut_range(stretches, operation->range, revision, written);

	get.sorts = get.descending || options->sort != PACKED_KEY;
	get.page = (KeyPage){.max_rows = options->max_rows ? options->max_rows : NO_LIMIT,
						 .max_bytes = options->max_bytes ? options->max_bytes : NO_LIMIT,
						 .keys_only = (operation->flags & PACKED_KEYS_ONLY) != 0,
						 .looks_ahead = true,
						 .deliver = deliver,
						 .arg = &get};
	if (has_rows)
		read_rows(&get, reader, stretches, count);
	response->more = get.page.more;

	if ((operation->flags & PACKED_COUNT) && has_rows && !filters && !get.page.more)
		response->count = get.page.rows;
	else if (operation->flags & PACKED_COUNT)
	{
		for (int i = 0; i < count; i++)
			response->count += reader_count(reader, &(KeySet){&stretches[i].range, 1},
											stretches[i].revision);
	}
	pfree(stretches);
}
