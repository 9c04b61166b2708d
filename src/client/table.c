/*
 * table.c
 *	  A cache's keys, indexed for lookup and for order.
 *
 * A search of the tree misses the processor's cache at most levels, so get has a hash
 * table of its own.
 */
#include "table.h"
#include "hash.h"

typedef struct Item
{
	etcdwatch_entry entry; /* first, so that an entry is its item */
	RB_ENTRY(Item) node;
	atomic_uint references;
	unsigned size;
	UT_hash_handle hh;
	char text[]; /* the key, then the value */
} Item;

static int
compare_items(const Item *a, const Item *b)
{
	return strcmp(a->entry.key, b->entry.key);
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

const etcdwatch_entry *
ew_entry_copy(const etcdwatch_entry *entry)
{
	size_t key_size = strlen(entry->key) + 1;
	size_t value_size = entry->value ? strlen(entry->value) + 1 : 0;
	size_t size = sizeof(Item) + key_size + value_size;
	Item *item = malloc(size);

	if (item == NULL)
		return NULL;
	*item = (Item){.entry = *entry, .references = 1, .size = size};
	item->entry.key = memcpy(item->text, entry->key, key_size);
	if (entry->value != NULL)
		item->entry.value = memcpy(item->text + key_size, entry->value, value_size);
	return &item->entry;
}

size_t
ew_entry_size(const etcdwatch_entry *copy)
{
	return item_of(copy)->size;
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
		HASH_ADD_KEYPTR(hh, table->by_key, item->text, strlen(item->text), item);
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
ew_table_get(Table *table, const char *key)
{
	Item *item;

	HASH_FIND_STR(table->by_key, key, item);
	return item ? retain(item) : NULL;
}

bool
ew_table_collect(Table *table, const etcdwatch_keys *keys, EntryList *list)
{
	const char *prefix = keys->prefix ? keys->prefix : "";
	size_t compared = strlen(prefix) + keys->exact; /* the zero byte too, if exact */
	Item first = {.entry.key = prefix};

	if (keys->from_key != NULL && strcmp(keys->from_key, prefix) > 0)
		first.entry.key = keys->from_key;
	for (Item *item = RB_NFIND(ItemTree, &table->in_order, &first);
		 item != NULL && strncmp(item->text, prefix, compared) == 0 &&
		 (keys->to_key == NULL || strcmp(item->text, keys->to_key) < 0);
		 item = RB_NEXT(ItemTree, &table->in_order, item))
		if (!ew_list_append(list, retain(item)))
			return false;
	return true;
}
