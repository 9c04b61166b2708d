/*
 * bytes.h
 *	  Tells text from other bytes, and turns those into text and back.
 */
#ifndef CLI_BYTES_H
#define CLI_BYTES_H

#include <etcdwatch.h>

/*
 * Whether the calls for bytes give what those for text would, and more.  They convert
 * nothing, so they do not in a database whose text is not UTF-8.
 */
extern bool takes_bytes(const etcdwatch_server *server);

extern bool has_zero_byte(etcdwatch_bytes bytes);
extern bool is_ascii(etcdwatch_bytes bytes);

/* UTF-8 with no zero byte, as PostgreSQL's text is. */
extern bool is_text(etcdwatch_bytes bytes);

/* The caller frees each result, which has a zero byte after it.  NULL on failure. */
extern char *base64_encode(etcdwatch_bytes bytes);
extern etcdwatch_bytes base64_decode(etcdwatch_bytes text);

#endif
