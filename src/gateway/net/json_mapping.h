/*
 * json_mapping.h
 *	  Messages as JSON, in etcd's dialect, driven by protobuf-c's descriptors.
 */
#ifndef GATEWAY_NET_JSON_MAPPING_H
#define GATEWAY_NET_JSON_MAPPING_H

#include <jansson.h>

#include "net/scratch.h"

/*
 * The message lives in the scratch, and points into the value.  Returns NULL if the
 * scratch is exhausted, or else with the reason in the error's text.
 */
extern ProtobufCMessage *message_from_json(json_t *value,
										   const ProtobufCMessageDescriptor *type,
										   Scratch *scratch, json_error_t *error);

/* Each returns a new reference. */
extern json_t *message_to_json(const ProtobufCMessage *message);

/* If the text is not UTF-8, its bytes beyond ASCII become question marks. */
extern json_t *text_to_json(const char *text);

/* The size of one value of a field in a message's struct. */
extern size_t field_value_size(const ProtobufCFieldDescriptor *field);

#endif
