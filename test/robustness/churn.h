/*
 * churn.h
 *	  Rewrites a fixed set of keys for a long time, and sees that nothing keeps growing.
 */
#ifndef ROBUSTNESS_CHURN_H
#define ROBUSTNESS_CHURN_H

#include "process.h"

typedef struct ChurnOptions
{
	int64_t seed;
	int64_t writes;
	int64_t keys;
	int64_t rate;	   /* writes a second, at most */
	int64_t retention; /* seconds */
} ChurnOptions;

extern bool churn(const ChurnOptions *options);

#endif
