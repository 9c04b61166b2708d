/*
 * hash.h
 *	  uthash, set up for a library: running out of memory must not end the process.
 */
#ifndef ETCDWATCH_HASH_H
#define ETCDWATCH_HASH_H

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

#define HASH_WAS_ADDED(element) ((element)->hh.tbl != NULL)

#endif
