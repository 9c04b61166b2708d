/*
 * consume.h
 *	  Reading for a named consumer.
 */
#ifndef ETCDWATCH_READ_CONSUME_H
#define ETCDWATCH_READ_CONSUME_H

#include "read/read.h"
#include "store/consumers.h"

extern void consume_check_cursor(EventReader *reader, ReadPoint *point);
extern void consume_check_ack(const Consumer *consumer, const Place *place);

#endif
