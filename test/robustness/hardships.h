/*
 * hardships.h
 *	  Faults that come from an operator or the machine, and end no process.
 *
 * Each is confined to servers that the checker started, and says whether it struck.
 */
#ifndef ROBUSTNESS_HARDSHIPS_H
#define ROBUSTNESS_HARDSHIPS_H

#include "cluster.h"

/* Gives the servers that start from now on a wall clock of their own. */
extern void hardships_prepare_clock(void);

extern bool hardship_reloads(Node *node, Random *chance);
extern bool hardship_repack(Node *node, Random *chance);
extern bool hardship_no_memory(Node *node, Random *chance);
extern bool hardship_no_shared_memory(Node *node, Random *chance);
extern bool hardship_no_disk(Node *node, Random *chance);
extern bool hardship_clock_jump(Node *node, Random *chance);

#endif
