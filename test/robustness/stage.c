/*
 * stage.c
 *	  What the clients and the injector of faults share.
 */
#include "stage.h"

#include <stdlib.h>

/*
 * Calls that waited in a gateway, and expiries, can be numbered before an era is opened.
 * They are far fewer than this, and the jump between two eras is far longer.
 */
#define MAX_EARLY_REVISIONS 10000

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards all of these */
static Scene scene;
static Recording recording;
static bool taken;

Scene
stage_scene(void)
{
	Scene copy;

	pthread_mutex_lock(&lock);
	copy = scene;
	pthread_mutex_unlock(&lock);
	return copy;
}

/* Begins an era. */
void
stage_open(int primary_port, bool async, int64_t revision)
{
	pthread_mutex_lock(&lock);
	*APPEND(recording.eras, recording.era_count) =
		(Era){.async = async, .opening = revision};
	scene.era++;
	scene.open = true;
	scene.primary_port = primary_port;
	scene.audited = scene.audited_at = 0;
	pthread_mutex_unlock(&lock);
}

/* The era that numbered a revision; 0 if that may be one that is yet to be opened. */
int64_t
stage_era_of(int64_t revision)
{
	int64_t era;

	pthread_mutex_lock(&lock);
	era = scene.era;
	if (!scene.open && revision > larger(recording.eras[era - 1].opening, scene.audited) +
									  MAX_EARLY_REVISIONS)
		era = 0;
	while (era > 1 && revision < recording.eras[era - 1].opening - MAX_EARLY_REVISIONS)
		era--;
	pthread_mutex_unlock(&lock);
	return era;
}

/* Admits no more connections. Those that exist work on until the server dies. */
void
stage_close(void)
{
	pthread_mutex_lock(&lock);
	scene.open = false;
	pthread_mutex_unlock(&lock);
}

/* A failover is declared before the promotion: see promoted_era(). */
void
stage_end_era(int64_t ending)
{
	pthread_mutex_lock(&lock);
	recording.eras[scene.era - 1].ending = ending;
	if (ending == ENDING_FAILOVER)
		scene.standby_port = 0;
	pthread_mutex_unlock(&lock);
}

void
stage_set_standby(int port)
{
	pthread_mutex_lock(&lock);
	scene.standby_port = port;
	pthread_mutex_unlock(&lock);
}

void
stage_set_shortage(bool begins)
{
	pthread_mutex_lock(&lock);
	scene.short_until = begins ? NEVER : now();
	pthread_mutex_unlock(&lock);
}

void
stage_note_patrol(int64_t began)
{
	pthread_mutex_lock(&lock);
	scene.patrolled_at = began;
	pthread_mutex_unlock(&lock);
}

void
stage_finish(void)
{
	pthread_mutex_lock(&lock);
	scene.finished = true;
	pthread_mutex_unlock(&lock);
}

/* A connection to a standby survives promotion, and then sees what can be lost. */
static int64_t
promoted_era(int64_t connected_in)
{
	for (size_t era = connected_in; era <= recording.era_count; era++)
	{
		if (recording.eras[era - 1].ending == ENDING_FAILOVER)
			return (int64_t) era + 1;
	}
	return STANDBY_ERA;
}

/* Stamps the operation's era and end. Its items now belong to the recording. */
void
stage_record(Op *op, int64_t connected_in)
{
	pthread_mutex_lock(&lock);
	op->era = op->standby ? promoted_era(connected_in) : connected_in;
	op->end = now();
	if (op->audit && op->outcome == OUTCOME_OK && op->era == scene.era)
	{
		scene.audited = op->revision;
		if (!op->more)
			scene.audited_at = op->start;
	}
	if (op->kind == OP_REQUEST && op->outcome == OUTCOME_OK)
		scene.served_at[op->gateway] = op->start;
	if (!taken)
		*APPEND(recording.ops, recording.op_count) = *op;
	scene.operations++;
	pthread_mutex_unlock(&lock);
}

/* Safe while clients still run, as they do when a run is given up. */
Recording
stage_take_recording(void)
{
	Recording copy;

	pthread_mutex_lock(&lock);
	if (scene.era > 0 && recording.eras[scene.era - 1].ending == ENDING_FAILOVER)
		APPEND(recording.eras, recording.era_count)->ending = ENDING_NONE;
	copy = recording;
	taken = true;
	pthread_mutex_unlock(&lock);
	return copy;
}
