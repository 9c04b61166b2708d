/*
 * page.h
 *	  One page of a load: the statement that asks for it, and the keys that come back.
 */
#ifndef ETCDWATCH_PAGE_H
#define ETCDWATCH_PAGE_H

#include "selection.h"

/* Well under the default work_mem, past which the server spills a reply to disk. */
#define PAGE_BYTES (1 << 20)

typedef struct PageRequest
{
	const Selection *selection;
	Position after; /* revision 0 is the newest; in text, only for an exact key */
	int64_t max_rows;
	bool keys_only;
	bool no_metadata; /* a hint */
} PageRequest;

/* Points into its reply. */
typedef struct Page
{
	size_t count;
	Position end; /* where the next page starts */
	bool is_last;

	const PGresult *rows; /* NULL if it is packed */
	int next_row;
	Unpacker packed;
} Page;

/* The caller frees the scratch after sending. */
extern void ew_statement_page(Statement *statement, const PageRequest *request,
							  Packer *scratch);

/* Fails if the reply is a packed refusal, or malformed. */
extern etcdwatch_status ew_page_open(Page *page, const PGresult *reply,
									 const Selection *selection, const Position *after,
									 etcdwatch_error *error);

/* May be called page->count times. */
extern etcdwatch_kv ew_page_next(Page *page);

/* Reads the head of the answer to a packed get, whose entries follow it. */
extern etcdwatch_status ew_read_get(Unpacker *answers, PackedResponse *response,
									etcdwatch_error *error);

#endif
