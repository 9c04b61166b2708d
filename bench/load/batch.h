/* OP_BATCH and OP_PACKED_RANGE, as the argument and the result of batch_bytes(). */
#ifndef BATCH_H
#define BATCH_H

#include "buffer.h"
#include "client.h"

extern void batch_pack(Buffer *argument, const Request *request);
extern void batch_unpack(Client *client, const char *result, size_t length);

#endif
