/*
 * ranges.h
 *	  Ranges of keys: a tree that finds those around a key, and a short list that covers
 *	  many.
 */
#ifndef GATEWAY_RANGES_H
#define GATEWAY_RANGES_H

#include "database/database.h"

/* From "low" up to but excluding "high", which has no data if there is no end. */
typedef struct KeyRange
{
	PackedBytes low;
	PackedBytes high;
} KeyRange;

typedef struct RangeNode
{
	KeyRange range;
	struct RangeNode *children[2];
	PackedBytes reach; /* the highest end in this subtree */
	long priority;
} RangeNode;

typedef void (*RangeVisitor)(RangeNode *node, void *argument);

/* Sorted ranges that do not touch. */
typedef struct Cover
{
	KeyRange *ranges;
	size_t count;
	size_t capacity;
} Cover;

/* Orders by bytes, with no data above everything. */
extern int bound_compare(PackedBytes a, PackedBytes b);

/* The keys of a span that is not empty.  The result owns its bytes. */
extern KeyRange range_of_span(PackedSpan span);
extern KeyRange range_copy(const KeyRange *range);
extern void range_free(KeyRange *range);

/*
 * No two nodes of a tree have the same range.  Those that change it return its new
 * root.
 */
extern RangeNode *tree_find(RangeNode *root, const KeyRange *range);
extern RangeNode *tree_insert(RangeNode *root, RangeNode *node);
extern RangeNode *tree_remove(RangeNode *root, RangeNode *node);

/* Both visit in order. */
extern void tree_visit_all(RangeNode *root, RangeVisitor visit, void *argument);
extern void tree_visit_around(RangeNode *root, PackedBytes key, RangeVisitor visit,
							  void *argument);

/* Copies a range, which must not begin below the last one that was added. */
extern void cover_add(Cover *cover, const KeyRange *range);

/* Takes in keys between the ranges until "most" are left.  False if there was no need. */
extern bool cover_coarsen(Cover *cover, size_t most);
extern bool cover_contains(const Cover *cover, const KeyRange *range);
extern void cover_free(Cover *cover);

#endif
