/*
 * request.h
 *	  Checks a caller's operations, and writes them in the packed form.
 */
#ifndef ETCDWATCH_REQUEST_H
#define ETCDWATCH_REQUEST_H

#include "../packed/codec.h"
#include "etcdwatch.h"

/* NULL if the packed form can say the request, and otherwise what is wrong with it. */
extern const char *ew_request_fault(const etcdwatch_op *op);

/* Is a put or a delete in any branch of these requests, which have no fault? */
extern bool ew_request_may_write(const etcdwatch_op *ops, size_t count);

/* Appends a request that has no fault. */
extern void ew_request_pack(Packer *packer, const etcdwatch_op *op);

#endif
