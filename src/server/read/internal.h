/*
 * internal.h
 *	  What only the files of this layer call.
 */
#ifndef ETCDWATCH_READ_INTERNAL_H
#define ETCDWATCH_READ_INTERNAL_H

#include "read/read.h"

/* current.c */
extern int64 read_cursor_before(const ReadPoint *point, int64 start);

/* replay.c */
extern void replay_note_position(void);
extern bool replay_await(int64 deadline);

#endif
