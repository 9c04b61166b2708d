/*
 * inject.h
 *	  Named points at which tests pause, fail or crash the server.
 *
 * The library that is tested is the one that is shipped: a point costs one
 * test of a pointer, which only a preloaded test module sets.
 */
#ifndef ETCDWATCH_INJECT_H
#define ETCDWATCH_INJECT_H

/* The rendezvous variable of this name points to an InjectionHooks, or is NULL. */
#define INJECTION_RENDEZVOUS "etcdwatch_injection"

typedef struct InjectionHooks
{
	void (*reached)(const char *point);
	int64 (*clock_offset)(void); /* microseconds to add to the lease clock */
} InjectionHooks;

extern InjectionHooks **injection_hooks;

static inline void
injection_point(const char *point)
{
	if (unlikely(*injection_hooks != NULL))
		(*injection_hooks)->reached(point);
}

#endif
