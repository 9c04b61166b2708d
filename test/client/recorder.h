/*
 * recorder.h
 *	  A mirror of "/t/" whose callbacks are noted, and can be made to fail.
 *
 * A load is noted as "[ a=1 -b ]", and the end of a revision that had changes as ";".
 */
#ifndef TEST_RECORDER_H
#define TEST_RECORDER_H

#include "harness.h"

/* The callback that is noted as this word runs the action, once, and returns the code. */
extern void upon(const char *word, void (*action)(void), int code);

extern etcdwatch_mirror_config recorder_config(void);
extern etcdwatch_mirror *start_mirror(etcdwatch_mirror_config config);
extern etcdwatch_mirror *start_mirror_with(etcdwatch_mirror_config config,
										   etcdwatch_mirror_extras extras);

/* Steps until the mirror is at the server's revision, and takes the notes. */
extern const char *catch_up(etcdwatch_mirror *mirror);

/* A started recorder that has loaded these keys. */
extern etcdwatch_mirror *loaded_mirror(const char *changes);

#endif
