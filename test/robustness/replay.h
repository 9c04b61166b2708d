/*
 * replay.h
 *	  Runs a request against the model, as etcd would run it.
 */
#ifndef ROBUSTNESS_REPLAY_H
#define ROBUSTNESS_REPLAY_H

#include "model.h"

/* Whether the request, run just before the commit, makes exactly its events. */
extern bool replay_makes(const Model *model, const Op *request, const Commit *commit);

/* Whether the request, run at the revision that it was told, gets its answers. */
extern bool replay_answers(const Model *model, const Op *request);

#endif
