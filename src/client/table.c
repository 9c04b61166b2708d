/*
 * table.c
 *	  A cache's keys, indexed for lookup and for order.
 *
 * A search of the tree misses the processor's cache at most levels, so get has a hash
 * table of its own.
 */
#include "table.h"
#include "hash.h"
#include "span.h"

typedef struct Item
{
	etcdwatch_entry entry; /* first, so that an entry is its item */
	RB_ENTRY(Item) node;
	atomic_uint references;
	unsigned key_length;
	unsigned value_length;
	UT_hash_handle hh;
	char text[]; /* the key, then the value, each with a zero byte after it */
} Item;

static etcdwatch_bytes
key_of(const Item *item)
{
	return (etcdwatch_bytes){item->entry.key, item->key_length};
}

static int
compare_items(const Item *a, const Item *b)
{
	return ew_bytes_compare(key_of(a), key_of(b));
}

RB_GENERATE_INTERNAL(ItemTree, Item, node, compare_items, static __attribute__((unused)))

static Item *
item_of(const etcdwatch_entry *copy)
{
	return (Item *) copy;
}

static const etcdwatch_entry *
retain(Item *item)
{
	atomic_fetch_add(&item->references, 1);
	return &item->entry;
}

static const char *
store(char *place, etcdwatch_bytes bytes)
{
	place[bytes.length] = '\0';
	return bytes.data != NULL ? memcpy(place, bytes.data, bytes.length) : NULL;
}

static size_t
item_size(size_t key_length, size_t value_length)
{
	return sizeof(Item) + key_length + 1 + value_length + 1;
}

const etcdwatch_entry *
ew_entry_copy(const etcdwatch_kv *kv)
{
	Item *item = malloc(item_size(kv->key.length, kv->value.length));

	if (item == NULL)
		return NULL;
	*item = (Item){
		.entry = ew_entry_of(kv),
		.references = 1,
		.key_length = kv->key.length,
		.value_length = kv->value.length,
	};
	item->entry.key = store(item->text, kv->key);
	item->entry.value = store(item->text + kv->key.length + 1, kv->value);
	return &item->entry;
}

etcdwatch_kv
ew_entry_kv(const etcdwatch_entry *copy)
{
	return (etcdwatch_kv){
		.key = key_of(item_of(copy)),
		.value = {copy->value, item_of(copy)->value_length},
		.create_revision = copy->create_revision,
		.mod_revision = copy->mod_revision,
		.version = copy->version,
		.lease = copy->lease,
	};
}

size_t
ew_entry_size(const etcdwatch_entry *copy)
{
	return item_size(item_of(copy)->key_length, item_of(copy)->value_length);
}

void
ew_entry_release(const etcdwatch_entry *copy)
{
	if (copy != NULL && atomic_fetch_sub(&item_of(copy)->references, 1) == 1)
		free(item_of(copy));
}

bool
ew_list_append(EntryList *list, const etcdwatch_entry *copy)
{
	if (copy == NULL)
		return false;
	if (list->count == list->capacity)
	{
		size_t capacity = list->capacity * 2 + 1;
		void *entries = reallocarray(list->entries, capacity, sizeof(void *));

		if (entries == NULL)
		{
			ew_entry_release(copy);
			return false;
		}
		list->entries = entries;
		list->capacity = capacity;
	}
	list->entries[list->count++] = copy;
	return true;
}

void
ew_list_clear(EntryList *list)
{
	for (size_t i = 0; i < list->count; i++)
		ew_entry_release(list->entries[i]);
	free(list->entries);
	*list = (EntryList){0};
}

static void
unhash(Table *table, Item *item)
{
	HASH_DEL(table->by_key, item);
}

/* Hashes the puts beside the items that they replace.  Only this part can fail. */
static bool
hash_puts(Table *table, const EntryList *changes)
{
	for (size_t i = 0; i < changes->count; i++)
	{
		Item *item = item_of(changes->entries[i]);

		if (item->entry.value == NULL)
			continue;
		HASH_ADD_KEYPTR(hh, table->by_key, item->text, item->key_length, item);
		if (HASH_WAS_ADDED(item))
			continue;
		while (i-- > 0)
			if (changes->entries[i]->value != NULL)
				unhash(table, item_of(changes->entries[i]));
		return false;
	}
	return true;
}

bool
ew_table_apply(Table *table, const EntryList *changes)
{
	if (!hash_puts(table, changes))
		return false;
	for (size_t i = 0; i < changes->count; i++)
	{
		Item *item = item_of(changes->entries[i]);
		Item *old = RB_FIND(ItemTree, &table->in_order, item);

		if (old != NULL)
		{
			RB_REMOVE(ItemTree, &table->in_order, old);
			unhash(table, old);
			ew_entry_release(&old->entry);
		}
		if (item->entry.value != NULL)
			RB_INSERT(ItemTree, &table->in_order, item_of(retain(item)));
	}
	return true;
}

void
ew_table_clear(Table *table)
{
	Item *item = table->by_key;

	HASH_CLEAR(hh, table->by_key);
	RB_INIT(&table->in_order);
	while (item != NULL)
	{
		Item *next = item->hh.next;

		ew_entry_release(&item->entry);
		item = next;
	}
}

const etcdwatch_entry *
ew_table_get(Table *table, etcdwatch_bytes key)
{
	Item *item;

	HASH_FIND(hh, table->by_key, key.data, key.length, item);
	return item ? retain(item) : NULL;
}

bool
ew_table_collect(Table *table, const etcdwatch_keys *keys, EntryList *list)
{
	const char *prefix = keys->prefix ? keys->prefix : "";
	size_t length = strlen(prefix);
	Item first = {.entry.key = prefix};

	if (keys->from_key != NULL && strcmp(keys->from_key, prefix) > 0)
		first.entry.key = keys->from_key;
	first.key_length = strlen(first.entry.key);
	for (Item *item = RB_NFIND(ItemTree, &table->in_order, &first);
		 item != NULL && strncmp(item->text, prefix, length) == 0 &&
		 (!keys->exact || item->key_length == length) &&
		 (keys->to_key == NULL || strcmp(item->text, keys->to_key) < 0);
		 item = RB_NEXT(ItemTree, &table->in_order, item))
		if (!ew_list_append(list, retain(item)))
			return false;
	return true;
}
