/*
 * options.h
 *	  Private copies of the caller's settings, with the defaults filled in.
 */
#ifndef ETCDWATCH_OPTIONS_H
#define ETCDWATCH_OPTIONS_H

#include "etcdwatch.h"

/* A copy that fails sets errno, and can still be freed. */
extern bool ew_options_copy(etcdwatch_options *copy, const etcdwatch_options *options);
extern void ew_options_free(etcdwatch_options *copy);

extern int64_t ew_now_ms(const etcdwatch_options *options);

#endif
