/*
 * flush.h
 *	  Commits that must outlast a crash.
 */
#ifndef ETCDWATCH_CHANGE_FLUSH_H
#define ETCDWATCH_CHANGE_FLUSH_H

/* commit.c */
extern void commit_require_flush(void);

#endif
