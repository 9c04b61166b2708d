/*
 * recipe.h
 *	  What Lock and Election share.
 *
 * Both are recipes over plain keys, which clients also run by themselves.  Each
 * contender puts a leased key under the name, and the one with the oldest key holds the
 * lock or leads.
 */
#ifndef GATEWAY_RECIPE_H
#define GATEWAY_RECIPE_H

#include "database/watcher.h"
#include "service/call.h"

#define NOT_LEADER "election: not leader"

/* The keys under a name and a slash.  The range owns its bytes. */
extern KeyRange recipe_range(ProtobufCBinaryData name);

/* Packs a read of the oldest key in the range. */
extern void recipe_pack_oldest(Packer *packer, const KeyRange *range);

/*
 * Begins a Txn that succeeds if a key was created at this revision, or with 0 is
 * absent.
 */
extern void recipe_pack_if_created(Packer *packer, PackedBytes key, int64_t revision);

/* Packs a whole Txn that deletes the key if it was created at this revision. */
extern void recipe_pack_delete_if_created(Packer *packer, PackedBytes key,
										  int64_t revision);

/*
 * Reads the next response of a Txn, and its first entry.  That is zeroed if there is
 * none.
 */
extern PackedEntry recipe_next_entry(Unpacker *items);

/* Like call_failed, but with the code that etcd's recipes give. */
extern bool recipe_failed(Call *call, const Outcome *outcome);

/* Ends the call and returns true if the key is empty. */
extern bool recipe_lacks_key(Call *call, ProtobufCBinaryData key);

/* Like call_reply_when_done, with the codes of recipe_failed. */
extern void recipe_reply(void *owner, const Outcome *outcome);

#endif
