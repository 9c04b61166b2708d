/*
 * stage.h
 *	  What the clients and the injector of faults share.
 *
 * The injector closes the stage before it ends an era, and opens it when the next
 * has begun. A connection counts only if the stage was open in one era both before
 * and after it was made. No connection to a primary outlives its era, so each
 * operation knows which server answered it.
 */
#ifndef ROBUSTNESS_STAGE_H
#define ROBUSTNESS_STAGE_H

#include "recording.h"

#define MAX_GATEWAYS 2

typedef struct Scene
{
	int64_t era;
	bool open;
	bool finished;
	int primary_port;
	int standby_port;					 /* 0 while there is none */
	int64_t audited;					 /* how far the auditor has read in this era */
	int64_t audited_at;					 /* when its last call that caught up began */
	int64_t patrolled_at;				 /* when the sentinel's last whole round began */
	int64_t short_until;				 /* when the last shortage ended, or NEVER */
	int64_t served_at[1 + MAX_GATEWAYS]; /* when each one's last answered request began */
	int64_t operations;					 /* recorded so far */
} Scene;

extern Scene stage_scene(void);
extern void stage_open(int primary_port, bool async, int64_t revision);
extern int64_t stage_era_of(int64_t revision);
extern void stage_close(void);
extern void stage_end_era(int64_t ending);
extern void stage_set_standby(int port);
extern void stage_set_shortage(bool begins);
extern void stage_note_patrol(int64_t began);
extern void stage_finish(void);
extern void stage_record(Op *op, int64_t connected_in);
extern Recording stage_take_recording(void);

#endif
