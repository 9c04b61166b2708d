/*
 * recorder.c
 *	  A mirror of "/t/" whose callbacks are noted, and can be made to fail.
 */
#include <stdio.h>

#include "recorder.h"

static const char *trap_word;
static void (*trap_action)(void);
static int trap_code;
static bool revision_is_open;

void
upon(const char *word, void (*action)(void), int code)
{
	trap_word = word;
	trap_action = action;
	trap_code = code;
}

static int
record(const char *word)
{
	note("%s", word);
	if (trap_word == NULL || strcmp(word, trap_word) != 0)
		return 0;
	trap_word = NULL;
	if (trap_action != NULL)
		trap_action();
	return trap_code;
}

static int
record_change(void *arg, const etcdwatch_entry *entry)
{
	char word[100];

	(void) arg;
	revision_is_open = true;
	snprintf(word, sizeof(word), "%s%s%s%s", entry->value ? "" : "-",
			 entry->key + strlen("/t/"), entry->value ? "=" : "",
			 entry->value ? entry->value : "");
	return record(word);
}

static int
record_before_load(void *arg, int64_t revision)
{
	(void) arg;
	(void) revision;
	return record("[");
}

static int
record_after_load(void *arg, int64_t revision)
{
	(void) arg;
	(void) revision;
	revision_is_open = false;
	return record("]");
}

static int
record_progress(void *arg, int64_t revision)
{
	bool was_open = revision_is_open;

	(void) arg;
	(void) revision;
	revision_is_open = false;
	return was_open ? record(";") : 0;
}

etcdwatch_mirror_config
recorder_config(void)
{
	return (etcdwatch_mirror_config){
		.keys.prefix = "/t/",
		.before_load = record_before_load,
		.on_put = record_change,
		.on_delete = record_change,
		.after_load = record_after_load,
		.on_progress = record_progress,
	};
}

etcdwatch_mirror *
start_mirror(etcdwatch_mirror_config config)
{
	etcdwatch_mirror *mirror = etcdwatch_mirror_new(&options);

	CHECK(mirror != NULL);
	CHECK_OK(etcdwatch_mirror_configure(mirror, &config));
	return mirror;
}

etcdwatch_mirror *
start_mirror_with(etcdwatch_mirror_config config, etcdwatch_mirror_extras extras)
{
	etcdwatch_mirror *mirror = etcdwatch_mirror_new(&options);

	CHECK(mirror != NULL);
	CHECK_OK(etcdwatch_mirror_configure_with(mirror, &config, &extras));
	return mirror;
}

const char *
catch_up(etcdwatch_mirror *mirror)
{
	int64_t revision = server_revision();

	STEP_UNTIL(mirror, mirror, etcdwatch_mirror_revision(mirror) >= revision);
	return take_notes();
}

etcdwatch_mirror *
loaded_mirror(const char *changes)
{
	etcdwatch_mirror *mirror = start_mirror(recorder_config());

	change(changes);
	catch_up(mirror);
	return mirror;
}
