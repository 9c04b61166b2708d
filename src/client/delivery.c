/*
 * delivery.c
 *	  Hands a mirror's loads and changes to the application, and keeps the cursor.
 */
#include "delivery.h"
#include "error.h"
#include "events.h"
#include "span.h"

static etcdwatch_status
judge_callback(Delivery *delivery, int code)
{
	if (code == 0)
		return ETCDWATCH_OK;
	if (delivery->first_failure == 0)
		delivery->first_failure = code;
	return ew_error_from_callback(delivery->error, delivery->first_failure);
}

static etcdwatch_status
announce(Delivery *delivery, etcdwatch_revision_fn hook, int64_t revision)
{
	return judge_callback(delivery, hook ? hook(delivery->config.arg, revision) : 0);
}

/* The only place where the cursor moves. */
static etcdwatch_status
complete(Delivery *delivery, etcdwatch_revision_fn hook, int64_t revision)
{
	etcdwatch_status status = announce(delivery, hook, revision);

	if (status != ETCDWATCH_OK)
		return status;
	delivery->cursor = revision;
	delivery->keys_at_cursor = delivery->keys;
	delivery->first_failure = 0;
	if (delivery->has_changes)
		delivery->changed_at = revision;
	delivery->has_changes = false;
	return ETCDWATCH_OK;
}

static int
call_back(const Delivery *delivery, const etcdwatch_kv *kv)
{
	const etcdwatch_mirror_config *config = &delivery->config;
	etcdwatch_entry_fn on_entry = kv->value.data ? config->on_put : config->on_delete;
	etcdwatch_entry entry;

	if (delivery->on_kv != NULL)
		return delivery->on_kv(config->arg, kv);
	entry = ew_entry_of(kv);
	return on_entry != NULL ? on_entry(config->arg, &entry) : 0;
}

/*
 * The key set errs on the side of holding a key: one whose put failed may have been
 * stored all the same, and one whose delete failed must be reported again.
 */
static etcdwatch_status
deliver(Delivery *delivery, const etcdwatch_kv *kv)
{
	etcdwatch_status status;

	if (kv->value.data != NULL && !delivery->config.no_key_set &&
		!ew_keyset_add(&delivery->reported, kv->key))
		return ew_error_no_memory(delivery->error);
	status = judge_callback(delivery, call_back(delivery, kv));
	if (status == ETCDWATCH_OK && kv->value.data == NULL)
		ew_keyset_remove(&delivery->reported, kv->key);
	return status;
}

static etcdwatch_status
deliver_vanished(void *arg, etcdwatch_bytes key)
{
	Delivery *delivery = arg;

	return deliver(delivery,
				   &(etcdwatch_kv){.key = key, .mod_revision = delivery->revision});
}

etcdwatch_status
ew_deliver_load_begin(Delivery *delivery, int64_t revision)
{
	delivery->revision = revision;
	delivery->keys = 0;
	delivery->has_changes = false;
	delivery->reported.load++;
	if (delivery->config.changes_only)
		return complete(delivery, delivery->config.on_progress, revision);
	return announce(delivery, delivery->config.before_load, revision);
}

etcdwatch_status
ew_deliver_page(Delivery *delivery, Page *page)
{
	etcdwatch_status status = ETCDWATCH_OK;

	delivery->keys += (int64_t) page->count;
	for (size_t i = 0; status == ETCDWATCH_OK && i < page->count; i++)
	{
		etcdwatch_kv kv = ew_page_next(page);

		status = deliver(delivery, &kv);
	}
	if (status != ETCDWATCH_OK || !page->is_last)
		return status;

	status = ew_keyset_visit_vanished(&delivery->reported, deliver_vanished, delivery);
	if (status != ETCDWATCH_OK)
		return status;
	return complete(delivery, delivery->config.after_load, delivery->revision);
}

bool
ew_is_news(const etcdwatch_kv *event, const Position *position)
{
	if (event->mod_revision != position->revision)
		return event->mod_revision > position->revision;
	return position->key.data != NULL &&
		   (event->key.data == NULL || ew_bytes_compare(event->key, position->key) > 0);
}

static etcdwatch_status
deliver_change(Delivery *delivery, const etcdwatch_kv *event)
{
	delivery->has_changes = true;
	delivery->keys += (event->version == 1) - (event->value.data == NULL);
	return deliver(delivery, event);
}

/* A revision is whole once a later one begins, or the progress row has no key. */
etcdwatch_status
ew_deliver_events(Delivery *delivery, const PGresult *batch, const Position *from)
{
	etcdwatch_revision_fn on_progress = delivery->config.on_progress;
	int64_t unfinished = from->key.data ? from->revision : 0;
	etcdwatch_status status = ETCDWATCH_OK;

	if (unfinished == 0)
		delivery->keys = delivery->keys_at_cursor;
	for (int row = 0; status == ETCDWATCH_OK && row < PQntuples(batch); row++)
	{
		etcdwatch_kv event = ew_read_event(batch, row);

		if (!ew_is_news(&event, from))
			continue;
		if (unfinished != 0 && unfinished != event.mod_revision)
			status = complete(delivery, on_progress, unfinished);
		unfinished = event.mod_revision;
		if (status != ETCDWATCH_OK)
			break;
		if (row < PQntuples(batch) - 1)
			status = deliver_change(delivery, &event);
		else if (event.key.data == NULL)
			status = complete(delivery, on_progress, event.mod_revision);
	}
	return status;
}
