/*
 * tls.h
 *	  TLS on a socket that does not block, with certificates that follow their files.
 */
#ifndef GATEWAY_NET_TLS_H
#define GATEWAY_NET_TLS_H

#include <stdbool.h>
#include <sys/types.h>

#include <openssl/ssl.h>

/* Loads the files that the settings name.  Returns false, having logged why. */
extern bool tls_start(void);
extern void tls_stop(void);

/* A session with the files as they are now.  Reading performs its handshake. */
extern SSL *tls_accept(int fd);

/* As read and write.  After EAGAIN, SSL_want_write says what to wait for. */
extern ssize_t tls_read(SSL *session, void *bytes, size_t length);
extern ssize_t tls_write(SSL *session, const void *bytes, size_t length);

/* The common name of the verified client, for the caller to free; or NULL. */
extern char *tls_client_name(SSL *session);

#endif
