/*
 * keyset.c
 *	  The keys that a mirror has reported, so that it can tell which have vanished.
 */
#include "keyset.h"
#include "hash.h"

typedef struct KnownKey
{
	UT_hash_handle hh;
	unsigned load;
	char key[];
} KnownKey;

static KnownKey *
find(const KeySet *set, etcdwatch_bytes key)
{
	KnownKey *known;

	HASH_FIND(hh, set->keys, key.data, key.length, known);
	return known;
}

bool
ew_keyset_add(KeySet *set, etcdwatch_bytes key)
{
	KnownKey *known = find(set, key);

	if (known == NULL)
	{
		known = malloc(sizeof(KnownKey) + key.length + 1);
		if (known == NULL)
			return false;
		memcpy(known->key, key.data, key.length);
		known->key[key.length] = '\0';
		HASH_ADD_KEYPTR(hh, set->keys, known->key, key.length, known);
		if (!HASH_WAS_ADDED(known))
		{
			free(known);
			return false;
		}
	}
	known->load = set->load;
	return true;
}

void
ew_keyset_remove(KeySet *set, etcdwatch_bytes key)
{
	KnownKey *known = find(set, key);

	if (known == NULL)
		return;
	HASH_DEL(set->keys, known);
	free(known);
}

void
ew_keyset_clear(KeySet *set)
{
	KnownKey *known = set->keys;

	HASH_CLEAR(hh, set->keys);
	while (known != NULL)
	{
		KnownKey *next = known->hh.next;

		free(known);
		known = next;
	}
}

etcdwatch_status
ew_keyset_visit_vanished(KeySet *set, etcdwatch_status (*visit)(void *, etcdwatch_bytes),
						 void *arg)
{
	etcdwatch_status status = ETCDWATCH_OK;
	KnownKey *next;

	for (KnownKey *known = set->keys; known && status == ETCDWATCH_OK; known = next)
	{
		next = known->hh.next;
		if (known->load != set->load)
			status = visit(arg, (etcdwatch_bytes){known->key, known->hh.keylen});
	}
	return status;
}
