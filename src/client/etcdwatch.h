/*
 * etcdwatch.h
 *	  The public interface of libetcdwatch.
 *
 * A client makes single, blocking calls.  A mirror, cache, keeper, lock or election
 * works over time, on a connection of its own, and each is driven the same way:
 *
 *	  _fd	 a descriptor that never changes, and is readable when there is work
 *	  _step  does that work without blocking; the first call starts the object
 *	  _run	 steps and waits until there is a failure or a _stop
 *	  _stop  makes the current or next _step or _run return ETCDWATCH_STOPPED, once;
 *			 may be called from any thread, callback or signal handler
 *
 * A step retries by itself what may pass, such as a lost connection.  It returns any
 * other failure, and stepping on tries again after a back-off.
 *
 * The library has no global state.  An object belongs to one thread at a time unless a
 * function says otherwise.  A callback must not step, run or free the object that calls
 * it.  Strings are UTF-8; those passed in are copied, and those passed to a callback last
 * until it returns.  A _new function returns NULL and sets errno if it fails, and never
 * connects.  A _free function accepts NULL.  In every struct of settings, zero asks for
 * the default.
 *
 * What is marked "1.1" needs that version of the extension.  The rest works with 1.0 too.
 */
#ifndef ETCDWATCH_H
#define ETCDWATCH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* clang-format off */
#ifdef __cplusplus
#define ETCDWATCH_BEGIN_DECLS extern "C" {
#define ETCDWATCH_END_DECLS }
#else
#define ETCDWATCH_BEGIN_DECLS
#define ETCDWATCH_END_DECLS
#endif
/* clang-format on */

ETCDWATCH_BEGIN_DECLS

#pragma GCC visibility push(default)

#define ETCDWATCH_VERSION "1.1"

#include "etcdwatch/client.h"
#include "etcdwatch/locks.h"
#include "etcdwatch/mirror.h"
#include "etcdwatch/requests.h"
#include "etcdwatch/types.h"

#pragma GCC visibility pop

ETCDWATCH_END_DECLS

#endif /* ETCDWATCH_H */
