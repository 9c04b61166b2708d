/*
 * batch_forms.h
 *	  The two forms in which a batch comes and goes.
 */
#ifndef ETCDWATCH_API_BATCH_FORMS_H
#define ETCDWATCH_API_BATCH_FORMS_H

#include "utils/jsonb.h"

#include "batch/batch.h"

/* batch_packed.c */
extern void packed_read_requests(Batch *batch, bytea *packed);
extern bytea *packed_answers(const Batch *batch);

/* batch_from_json.c */
extern void json_read_requests(Batch *batch, Jsonb *requests);
extern void json_read_txn(Batch *batch, Jsonb *txn);

/* batch_to_json.c */
extern Datum json_answers(const Batch *batch);
extern Datum json_responses(const Response *txn);

#endif
