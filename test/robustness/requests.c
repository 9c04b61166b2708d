/*
 * requests.c
 *	  Makes up requests in etcd's terms, and notes their answers.
 *
 * They write the binary keys and those under /kv/, which SQL transactions write too.
 * Their compares and reads also look at a tracked table.
 */
#include "requests.h"

#include "traffic.h"

#define WRITABLE_KEYS (2 * GROUP_SIZE)
#define MAX_DEPTH 2

/* The keys under the first binary key are an election: one may put if none is there. */
#define SEATS 4

/* No lease has an id from here on. */
#define UNGRANTED (INT64_C(1) << 54)

typedef struct Draft
{
	Session *session;
	Op *op;
	uint64_t written; /* a bit for each key; etcd refuses a second write of one */
} Draft;

/* What this client last saw of each key, so that many of its compares hold. */
static _Thread_local Item remembered[KEY_LIMIT];

/* Half of them go to a few keys, so that requests of one batch meet. */
static Item *
add_on_any_keys(Session *session, Op *op, int64_t action)
{
	Random *random = &session->random;
	int64_t key = one_in(random, 2)
					  ? random_between(random, GROUP_SIZE - 1, GROUP_SIZE + 2)
					  : random_between(random, 1, WRITABLE_KEYS);
	bool reads = action == ITEM_FETCH || action == ITEM_COMPARE;
	Item *item;

	if (reads && one_in(random, 6))
		key = random_key(session, GROUP_ROW);
	item = op_add(op, action, key);
	if (action != ITEM_PUT && one_in(random, reads ? 3 : 2))
		item->last = smaller(key + random_between(random, 0, reads ? 8 : 3),
							 group_end(larger(key_group(key), GROUP_KV)) - 1);
	return item;
}

void
compose_fetch(Session *session, Op *op)
{
	Item *fetch = add_on_any_keys(session, op, ITEM_FETCH);

	if (one_in(&session->random, 3))
		fetch->count = random_between(&session->random, 1, 3);
}

void
compose_put(Session *session, Op *op, int64_t key, int64_t lease)
{
	Item *put = op_add(op, ITEM_PUT, key);

	put->value = session_new_value(session);
	put->lease = op->lease = lease;
}

static void
add_compare(Draft *draft)
{
	Random *random = &draft->session->random;
	Item *compare = add_on_any_keys(draft->session, draft->op, ITEM_COMPARE);
	const Item *seen = &remembered[compare->key];
	int64_t operands[] = {[FIELD_VERSION] = seen->version,
						  [FIELD_CREATE] = seen->create,
						  [FIELD_MOD] = seen->revision,
						  [FIELD_VALUE] = seen->value,
						  [FIELD_LEASE] = seen->lease};

	compare->field = random_between(random, FIELD_VERSION, FIELD_LEASE);
	compare->relation = random_between(random, RELATION_EQUAL, RELATION_UNEQUAL);
	compare->value = one_in(random, 5) ? 0 : operands[compare->field];

	/* The model knows of values only whether they are the same. */
	if (compare->field == FIELD_VALUE)
	{
		compare->relation = one_in(random, 2) ? RELATION_EQUAL : RELATION_UNEQUAL;
		if (key_group(compare->key) == GROUP_ROW)
			compare->value = NO_VALUE;
	}
}

/* It becomes a fetch if an earlier step wrote one of its keys. */
static void
add_write(Draft *draft, int64_t action)
{
	Item *step = add_on_any_keys(draft->session, draft->op, action);
	uint64_t keys = (UINT64_C(2) << item_last(step)) - (UINT64_C(1) << step->key);

	if (draft->written & keys)
		step->action = ITEM_FETCH;
	else if (action == ITEM_PUT)
		step->value = session_new_value(draft->session);
	draft->written |= keys;
}

static void add_step(Draft *draft, int depth);

static void
add_txn(Draft *draft, int depth)
{
	Random *random = &draft->session->random;
	int64_t count = random_between(random, 0, 2);

	op_add(draft->op, ITEM_IF, 0)->count = count;
	while (count-- > 0)
		add_compare(draft);
	for (int64_t branch = ITEM_THEN; branch <= ITEM_ELSE; branch++)
	{
		count = random_between(random, 0, branch == ITEM_THEN ? 4 : 2);
		op_add(draft->op, branch, 0)->count = count;
		while (count-- > 0)
			add_step(draft, depth + 1);
	}
}

static void
add_step(Draft *draft, int depth)
{
	Random *random = &draft->session->random;
	int64_t choice = random_between(random, 0, 9);

	if (depth < MAX_DEPTH && one_in(random, depth == 0 ? 2 : 8))
		add_txn(draft, depth);
	else if (choice < 7)
		add_write(draft, choice < 6 ? ITEM_PUT : ITEM_CLEAR);
	else
		compose_fetch(draft->session, draft->op);
}

/* Takes a seat if all are free, or regardless, and then looks at them all. */
static void
add_candidacy(Session *session, Op *op)
{
	bool polite = !one_in(&session->random, 3);

	op_add(op, ITEM_IF, 0)->count = polite;
	if (polite)
		*op_add(op, ITEM_COMPARE, 1) = (Item){
			.action = ITEM_COMPARE, .key = 1, .last = SEATS, .field = FIELD_CREATE};
	op_add(op, ITEM_THEN, 0)->count = 2;
	compose_put(session, op, random_between(&session->random, 1, SEATS), 0);
	op_add(op, ITEM_FETCH, 1)->last = SEATS;
	op_add(op, ITEM_ELSE, 0);
}

void
compose_request(Session *session, Op *op)
{
	int64_t choice = random_between(&session->random, 0, 99);

	op->with_prev = one_in(&session->random, 2);
	if (choice == 0)
		compose_put(session, op, random_key(session, GROUP_KV),
					UNGRANTED + session_new_value(session));
	else if (choice < 13)
		add_candidacy(session, op);
	else if (choice < 21)
		op_add(op, ITEM_CLEAR, 1)->last = SEATS;
	else
		add_step(&(Draft){.session = session, .op = op}, 0);
}

PackedSpan
item_span(const Item *item)
{
	return (PackedSpan){key_bytes(item->key), key_bytes(item->last ? item->last + 1 : 0)};
}

/* etcd tells no revision of a nested txn, and that of the outermost is the request's. */
void
note_answer(Op *op, const PackedResponse *response)
{
	Item *answer = op_add(op, ITEM_ANSWER, 0);

	answer->flag = response->flag;
	if (response->kind == PACKED_TXN)
		return;
	answer->revision = response->revision;
	answer->count = response->count;
}

Item *
note_entry(Op *op, int64_t action, const PackedEntry *entry)
{
	int64_t key = session_known_key(op, entry->key);
	Item *item = op_add(op, action, larger(key, 1));

	item->revision = entry->mod_revision;
	item->value =
		action == ITEM_DELETE ? NO_VALUE : value_number(item->key, entry->value);
	item->create = entry->create_revision;
	item->version = entry->version;
	item->lease = entry->lease;
	remembered[key] = *item;
	return item;
}
