/*
 * ranges.c
 *	  Ranges of keys: a tree that finds those around a key, and a short list that covers
 *	  many.
 *
 * The tree is a treap, ordered by the ranges' beginnings.  Each node knows how far its
 * subtree reaches, so a search skips the subtrees that end before its key.
 */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "database/ranges.h"
#include "log.h"

/*
 * No stored key is this long, so a bound that is cut here orders the same against them.
 */
#define MAX_BOUND_BYTES 2001

/* The range of one key ends a byte later. */
#define MAX_RANGE_BYTES (MAX_BOUND_BYTES + 1)

int
bound_compare(PackedBytes a, PackedBytes b)
{
	int order;

	if (a.data == NULL || b.data == NULL)
		return (a.data == NULL) - (b.data == NULL);
	order = memcmp(a.data, b.data, MIN(a.length, b.length));
	return order != 0 ? order : (a.length > b.length) - (a.length < b.length);
}

/* A zero byte follows the copy. */
static PackedBytes
copy_bound(PackedBytes bound, size_t most)
{
	size_t length = MIN(bound.length, most);

	if (bound.data == NULL)
		return bound;
	return (PackedBytes){memcpy(allocated(calloc(1, length + 1)), bound.data, length),
						 length};
}

KeyRange
range_of_span(PackedSpan span)
{
	KeyRange range = {.low = copy_bound(span.key, MAX_BOUND_BYTES)};

	if (span.end.data != NULL && span.end.length == 0)
		return range;
	range.high = copy_bound(span.end.data != NULL ? span.end : span.key, MAX_BOUND_BYTES);
	if (bound_compare(range.low, range.high) == 0)
		range.high.length++;
	return range;
}

KeyRange
range_copy(const KeyRange *range)
{
	return (KeyRange){copy_bound(range->low, MAX_RANGE_BYTES),
					  copy_bound(range->high, MAX_RANGE_BYTES)};
}

void
range_free(KeyRange *range)
{
	free((char *) range->low.data);
	free((char *) range->high.data);
}

static int
range_compare(const KeyRange *a, const KeyRange *b)
{
	int order = bound_compare(a->low, b->low);

	return order != 0 ? order : bound_compare(a->high, b->high);
}

static RangeNode *
update_reach(RangeNode *node)
{
	node->reach = node->range.high;
	for (int side = 0; side < 2; side++)
	{
		const RangeNode *child = node->children[side];

		if (child != NULL && bound_compare(child->reach, node->reach) > 0)
			node->reach = child->reach;
	}
	return node;
}

RangeNode *
tree_find(RangeNode *root, const KeyRange *range)
{
	int order;

	while (root != NULL && (order = range_compare(range, &root->range)) != 0)
		root = root->children[order > 0];
	return root;
}

RangeNode *
tree_insert(RangeNode *root, RangeNode *node)
{
	RangeNode *child;
	int side;

	if (root == NULL)
	{
		node->children[0] = node->children[1] = NULL;
		node->priority = random();
		return update_reach(node);
	}
	side = range_compare(&node->range, &root->range) > 0;
	child = root->children[side] = tree_insert(root->children[side], node);
	if (child->priority <= root->priority)
		return update_reach(root);

	root->children[side] = child->children[!side];
	child->children[!side] = update_reach(root);
	return update_reach(child);
}

static RangeNode *
join(RangeNode *left, RangeNode *right)
{
	if (left == NULL || right == NULL)
		return left != NULL ? left : right;
	if (left->priority > right->priority)
	{
		left->children[1] = join(left->children[1], right);
		return update_reach(left);
	}
	right->children[0] = join(left, right->children[0]);
	return update_reach(right);
}

RangeNode *
tree_remove(RangeNode *root, RangeNode *node)
{
	int side;

	if (root == node)
		return join(node->children[0], node->children[1]);
	side = range_compare(&node->range, &root->range) > 0;
	root->children[side] = tree_remove(root->children[side], node);
	return update_reach(root);
}

void
tree_visit_all(RangeNode *root, RangeVisitor visit, void *argument)
{
	for (; root != NULL; root = root->children[1])
	{
		tree_visit_all(root->children[0], visit, argument);
		visit(root, argument);
	}
}

void
tree_visit_around(RangeNode *root, PackedBytes key, RangeVisitor visit, void *argument)
{
	for (; root != NULL && bound_compare(key, root->reach) < 0; root = root->children[1])
	{
		tree_visit_around(root->children[0], key, visit, argument);
		if (bound_compare(key, root->range.low) < 0)
			return;
		if (bound_compare(key, root->range.high) < 0)
			visit(root, argument);
	}
}

void
cover_add(Cover *cover, const KeyRange *range)
{
	KeyRange *last = cover->count > 0 ? &cover->ranges[cover->count - 1] : NULL;

	if (last != NULL && bound_compare(range->low, last->high) <= 0)
	{
		if (bound_compare(range->high, last->high) > 0)
		{
			free((char *) last->high.data);
			last->high = copy_bound(range->high, MAX_RANGE_BYTES);
		}
		return;
	}
	if (cover->count == cover->capacity)
	{
		cover->capacity = MAX(2 * cover->capacity, 8);
		cover->ranges =
			allocated(reallocarray(cover->ranges, cover->capacity, sizeof(KeyRange)));
	}
	cover->ranges[cover->count++] = range_copy(range);
}

static size_t
common_length(PackedBytes a, PackedBytes b)
{
	size_t length = 0;

	while (length < MIN(a.length, b.length) && a.data[length] == b.data[length])
		length++;
	return length;
}

/* Cutting all bounds to some length closes each gap whose ends agree for that long. */
static size_t
longest_cut(const Cover *cover, size_t most)
{
	size_t gaps[MAX_RANGE_BYTES + 1] = {0};
	size_t left = 1;
	size_t length = 0;

	for (size_t i = 1; i < cover->count; i++)
		gaps[common_length(cover->ranges[i - 1].high, cover->ranges[i].low)]++;
	while ((left += gaps[length]) <= most)
		length++;
	return length;
}

/* The least bound above all keys with a prefix, written to "end". */
static PackedBytes
prefix_end(PackedBytes prefix, char *end)
{
	size_t length = prefix.length;

	while (length > 0 && prefix.data[length - 1] == '\xff')
		length--;
	if (length == 0)
		return (PackedBytes){0};
	memcpy(end, prefix.data, length);
	end[length - 1] = (char) ((unsigned char) end[length - 1] + 1);
	return (PackedBytes){end, length};
}

/*
 * Adds the whole prefix that a run of ranges has in common, or at least its first "cut"
 * bytes.  The next watcher of a similar key is then covered already.
 */
static void
cover_add_run(Cover *cover, const KeyRange *first, const KeyRange *last, size_t cut)
{
	KeyRange range = {first->low, last->high};
	char end[MAX_RANGE_BYTES];

	if (first != last)
	{
		cut = MAX(cut, common_length(range.low, range.high));
		range.low.length = MIN(range.low.length, cut);
		if (range.high.length > cut)
			range.high = prefix_end((PackedBytes){range.high.data, cut}, end);
	}
	cover_add(cover, &range);
}

bool
cover_coarsen(Cover *cover, size_t most)
{
	const KeyRange *first = cover->ranges;
	Cover coarse = {0};
	size_t cut;

	if (cover->count <= most)
		return false;
	cut = longest_cut(cover, most);
	for (size_t i = 0; i < cover->count; i++)
	{
		const KeyRange *last = &cover->ranges[i];

		if (i + 1 < cover->count && common_length(last->high, last[1].low) >= cut)
			continue;
		cover_add_run(&coarse, first, last, cut);
		first = last + 1;
	}
	cover_free(cover);
	*cover = coarse;
	return true;
}

static int
locate(const void *key, const void *element)
{
	const KeyRange *range = element;

	if (bound_compare(*(const PackedBytes *) key, range->low) < 0)
		return -1;
	return bound_compare(*(const PackedBytes *) key, range->high) >= 0;
}

bool
cover_contains(const Cover *cover, const KeyRange *range)
{
	const KeyRange *found =
		cover->count == 0
			? NULL
			: bsearch(&range->low, cover->ranges, cover->count, sizeof(KeyRange), locate);

	return found != NULL && bound_compare(range->high, found->high) <= 0;
}

void
cover_free(Cover *cover)
{
	for (size_t i = 0; i < cover->count; i++)
		range_free(&cover->ranges[i]);
	free(cover->ranges);
	*cover = (Cover){0};
}
