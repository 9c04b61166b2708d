/*
 * batch.c
 *	  A client's requests that commit by themselves, and their results.
 */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "client.h"
#include "error.h"
#include "request.h"

typedef struct Batch
{
	etcdwatch_client *client;
	const etcdwatch_op *ops;
	etcdwatch_result *results;
	const etcdwatch_error *unanswered; /* each result's error until it has an answer */
} Batch;

/* Zeroed memory that lasts as long as the results.  NULL, with the error set. */
static void *
allocate(etcdwatch_client *client, size_t count, size_t size)
{
	Block *block = NULL;

	if (size == 0 || count <= (SIZE_MAX - sizeof(Block)) / size)
		block = calloc(1, sizeof(Block) + count * size);
	if (block == NULL)
	{
		ew_error_no_memory(&client->error);
		return NULL;
	}
	block->next = client->blocks;
	client->blocks = block;
	return block->data;
}

static etcdwatch_status
read_kvs(etcdwatch_client *client, Unpacker *answers, size_t count,
		 etcdwatch_result *result)
{
	etcdwatch_kv *kvs = allocate(client, count, sizeof(etcdwatch_kv));

	if (kvs == NULL)
		return client->error.status;
	for (size_t i = 0; i < count; i++)
		kvs[i] = ew_read_packed_kv(answers);
	result->kvs = kvs;
	result->kv_count = count;
	return answers->failed ? ew_error_malformed(&client->error) : ETCDWATCH_OK;
}

/* The response must have the shape of the operation, which also bounds its depth. */
static etcdwatch_status
read_response(etcdwatch_client *client, Unpacker *answers, const etcdwatch_op *op,
			  etcdwatch_result *result)
{
	bool is_txn = op->kind == ETCDWATCH_OP_TXN;
	etcdwatch_status status = ETCDWATCH_OK;
	etcdwatch_result *results;
	PackedResponse response;

	if (!ew_unpack_response(answers, &response) ||
		(response.kind == PACKED_TXN) != is_txn ||
		(is_txn &&
		 response.items != (response.flag ? op->success_count : op->failure_count)))
		return ew_error_malformed(&client->error);
	*result = (etcdwatch_result){
		.revision = response.revision,
		.count = response.count,
		.more = response.flag && op->kind == ETCDWATCH_OP_GET,
		.succeeded = response.flag && is_txn,
	};
	if (response.items == 0)
		return ETCDWATCH_OK;
	if (!is_txn)
		return read_kvs(client, answers, response.items, result);

	if ((results = allocate(client, response.items, sizeof(etcdwatch_result))) == NULL)
		return client->error.status;
	result->results = results;
	result->result_count = response.items;
	for (size_t i = 0; status == ETCDWATCH_OK && i < response.items; i++)
		status = read_response(client, answers,
							   response.flag ? &op->on_success[i] : &op->on_failure[i],
							   &results[i]);
	return status;
}

/* A request that was busy stays unanswered. */
static etcdwatch_status
read_answer(const Batch *batch, Unpacker *answers, size_t index)
{
	etcdwatch_client *client = batch->client;
	etcdwatch_result result = {.error = batch->unanswered};
	PackedAnswer answer;

	if (!ew_unpack_answer(answers, &answer))
		return ew_error_malformed(&client->error);
	if (answer.status == PACKED_FAILED)
	{
		etcdwatch_error *error = allocate(client, 1, sizeof(etcdwatch_error));

		if (error == NULL)
			return client->error.status;
		ew_error_from_answer(error, &answer);
		result.error = error;
	}
	else if (answer.status != PACKED_BUSY &&
			 read_response(client, answers, &batch->ops[index], &result) != ETCDWATCH_OK)
		return client->error.status;
	batch->results[index] = result;
	return ETCDWATCH_OK;
}

/* A reply above work_mem also needs room for a temporary file, after the commit. */
static bool
is_in_doubt(const etcdwatch_error *error)
{
	return ew_may_follow_commit(error->sqlstate) ||
		   strncmp(error->sqlstate, "53", 2) == 0;
}

static etcdwatch_status
exchange(const Batch *batch, size_t first, size_t end)
{
	etcdwatch_client *client = batch->client;
	Statement statement = {0};
	Packer requests = {0};
	Unpacker answers;
	etcdwatch_status status;

	/* An empty block holds the reply, which keys and values point into. */
	if (allocate(client, 0, 0) == NULL)
		return client->error.status;
	for (size_t i = first; i < end; i++)
		ew_request_pack(&requests, &batch->ops[i]);
	ew_statement_batch(&statement, &requests);
	status = ew_client_fetch(client, &statement, &client->blocks->reply);
	ew_pack_free(&requests);
	if (status != ETCDWATCH_OK && is_in_doubt(&client->error) &&
		ew_request_may_write(batch->ops + first, end - first))
		return client->error.status = ETCDWATCH_UNAVAILABLE;
	if (status != ETCDWATCH_OK)
		return status;

	answers = ew_read_answers(client->blocks->reply);
	for (size_t i = first; status == ETCDWATCH_OK && i < end; i++)
		status = read_answer(batch, &answers, i);
	return status;
}

static etcdwatch_status
run_together(const Batch *batch, size_t first, size_t end)
{
	etcdwatch_status status = exchange(batch, first, end);

	for (size_t i = first; status == ETCDWATCH_OK && i < end; i++)
	{
		if (batch->results[i].error == batch->unanswered)
			status = exchange(batch, i, i + 1);
		if (status == ETCDWATCH_OK && batch->results[i].error == batch->unanswered)
			status = ew_error_malformed(&batch->client->error);
	}
	return status;
}

static etcdwatch_status
run(etcdwatch_client *client, const etcdwatch_op *ops, size_t count,
	const etcdwatch_result **results)
{
	etcdwatch_error *unanswered = allocate(client, 1, sizeof(etcdwatch_error));
	Batch batch = {client, ops, allocate(client, count, sizeof(etcdwatch_result)),
				   unanswered};
	etcdwatch_status status = ETCDWATCH_OK;

	if (unanswered == NULL || batch.results == NULL)
		return client->error.status;
	for (size_t i = 0; i < count; i++)
		batch.results[i].error = unanswered;
	for (size_t i = 0; status == ETCDWATCH_OK && i < count; i += PACKED_MAX_REQUESTS)
		status = run_together(&batch, i, MIN(i + PACKED_MAX_REQUESTS, count));
	*unanswered = client->error;
	if (results != NULL)
		*results = batch.results;
	return status;
}

etcdwatch_status
etcdwatch_batch(etcdwatch_client *client, const etcdwatch_op *ops, size_t count,
				const etcdwatch_result **results)
{
	Block *earlier = client->blocks;
	const char *fault = NULL;
	etcdwatch_status status;

	if (results != NULL)
		*results = NULL;
	for (size_t i = 0; fault == NULL && i < count; i++)
		fault = ew_request_fault(&ops[i]);
	if (fault != NULL)
		return ew_error(&client->error, ETCDWATCH_MISUSE, "%s", fault);

	/* The requests may point into the results of the last call. */
	client->blocks = NULL;
	status = run(client, ops, count, results);
	ew_blocks_free(earlier);
	return status;
}

etcdwatch_status
etcdwatch_execute(etcdwatch_client *client, const etcdwatch_op *op,
				  const etcdwatch_result **result)
{
	const etcdwatch_result *only;
	etcdwatch_status status = etcdwatch_batch(client, op, 1, &only);

	if (result != NULL)
		*result = only;
	if (status != ETCDWATCH_OK || only == NULL || only->error == NULL)
		return status;
	client->error = *only->error;
	return client->error.status;
}
