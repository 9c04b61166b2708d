/*
 * tls.c
 *	  TLS on a socket that does not block, with certificates that follow their files.
 *
 * Each new connection looks whether a file has changed.  A renewal replaces the
 * certificate and the key one after the other, so files that do not load leave the last
 * good ones in use.
 */
#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include <openssl/err.h>

#include "log.h"
#include "net/settings.h"
#include "net/tls.h"

typedef struct FileStamp
{
	ino_t inode;
	off_t size;
	struct timespec changed;
} FileStamp;

static SSL_CTX *context;

static const char *
take_error(void)
{
	unsigned long code = ERR_get_error();
	const char *reason = ERR_GET_LIB(code) == ERR_LIB_SYS ? strerror(ERR_GET_REASON(code))
														  : ERR_reason_error_string(code);

	ERR_clear_error();
	return reason ? reason : "unknown error";
}

/* Have the files changed since the last call? */
static bool
files_changed(void)
{
	static FileStamp stamps[3];
	const char *paths[] = {settings.cert_file, settings.key_file,
						   settings.trusted_ca_file};
	bool changed = false;

	for (int i = 0; i < 3; i++)
	{
		struct stat file = {0};
		FileStamp *last = &stamps[i];

		if (paths[i] != NULL)
			stat(paths[i], &file);
		changed |= file.st_ino != last->inode || file.st_size != last->size ||
				   file.st_ctim.tv_sec != last->changed.tv_sec ||
				   file.st_ctim.tv_nsec != last->changed.tv_nsec;
		*last = (FileStamp){file.st_ino, file.st_size, file.st_ctim};
	}
	return changed;
}

static int
choose_protocol(SSL *session, const uint8_t **chosen, uint8_t *length,
				const uint8_t *offered, unsigned offered_length, void *argument)
{
	static const uint8_t ours[] = "\2h2\10http/1.1";

	if (SSL_select_next_proto((uint8_t **) chosen, length, ours, sizeof(ours) - 1,
							  offered, offered_length) != OPENSSL_NPN_NEGOTIATED)
		return SSL_TLSEXT_ERR_NOACK;
	return SSL_TLSEXT_ERR_OK;
}

/* OpenSSL would otherwise ask on the terminal, and stop the loop. */
static int
give_no_passphrase(char *passphrase, int size, int is_for_writing, void *argument)
{
	log_error("the key is encrypted, and the gateway takes no passphrase");
	return -1;
}

/* Returns the file that is at fault, if any. */
static const char *
load_files(SSL_CTX *fresh)
{
	const char *authorities = settings.trusted_ca_file;

	if (!SSL_CTX_use_certificate_chain_file(fresh, settings.cert_file))
		return settings.cert_file;
	if (!SSL_CTX_use_PrivateKey_file(fresh, settings.key_file, SSL_FILETYPE_PEM) ||
		!SSL_CTX_check_private_key(fresh))
		return settings.key_file;
	if (authorities == NULL)
		return NULL;
	if (!SSL_CTX_load_verify_locations(fresh, authorities, NULL))
		return authorities;
	SSL_CTX_set_client_CA_list(fresh, SSL_load_client_CA_file(authorities));
	SSL_CTX_set_verify(fresh, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);

	/* As in Go, an intermediate authority may be the one that is trusted. */
	X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(fresh), X509_V_FLAG_PARTIAL_CHAIN);
	return NULL;
}

static bool
load_context(void)
{
	SSL_CTX *fresh = allocated(SSL_CTX_new(TLS_server_method()));
	const char *faulty;

	SSL_CTX_set_min_proto_version(fresh, TLS1_2_VERSION);
	SSL_CTX_set_mode(fresh, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_RELEASE_BUFFERS |
								SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
	SSL_CTX_set_read_ahead(fresh, true);
	SSL_CTX_set_alpn_select_cb(fresh, choose_protocol, NULL);
	SSL_CTX_set_default_passwd_cb(fresh, give_no_passphrase);

	/* No session is resumed, so that each connection's certificate is checked anew. */
	SSL_CTX_set_options(fresh, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
	SSL_CTX_set_session_cache_mode(fresh, SSL_SESS_CACHE_OFF);
	SSL_CTX_set_num_tickets(fresh, 0);

	ERR_clear_error();
	faulty = load_files(fresh);
	if (faulty != NULL)
	{
		log_error("could not load \"%s\": %s%s", faulty, take_error(),
				  context ? "; the earlier certificates stay in use" : "");
		SSL_CTX_free(fresh);
		return false;
	}
	SSL_CTX_free(context);
	context = fresh;
	return true;
}

bool
tls_start(void)
{
	files_changed();
	return load_context();
}

void
tls_stop(void)
{
	SSL_CTX_free(context);
	context = NULL;
}

SSL *
tls_accept(int fd)
{
	SSL *session;

	if (files_changed() && load_context())
		log_info("loaded the new certificates");
	session = allocated(SSL_new(context));
	SSL_set_fd(session, fd);
	SSL_set_accept_state(session);
	return session;
}

static ssize_t
as_system_call(SSL *session, int result)
{
	if (result > 0)
		return result;
	switch (SSL_get_error(session, result))
	{
		case SSL_ERROR_WANT_READ:
		case SSL_ERROR_WANT_WRITE:
			errno = EAGAIN;
			return -1;
		case SSL_ERROR_SSL:
			/* A probe of the port says nothing, and is not worth a line. */
			if (!SSL_is_init_finished(session) &&
				BIO_number_read(SSL_get_rbio(session)) > 0)
				log_warning("rejected a TLS connection: %s", take_error());
			break;
		default:
			break;
	}
	ERR_clear_error();
	errno = ECONNRESET;
	return -1;
}

ssize_t
tls_read(SSL *session, void *bytes, size_t length)
{
	/* libpq shares this thread's queue of errors. */
	ERR_clear_error();
	return as_system_call(session, SSL_read(session, bytes, MIN(length, INT_MAX)));
}

ssize_t
tls_write(SSL *session, const void *bytes, size_t length)
{
	size_t written = 0;

	/* Each call writes one record. */
	ERR_clear_error();
	while (written < length)
	{
		int result = SSL_write(session, (const char *) bytes + written,
							   MIN(length - written, INT_MAX));

		if (as_system_call(session, result) < 0)
			return written > 0 && errno == EAGAIN ? (ssize_t) written : -1;
		written += result;
	}
	return written;
}

char *
tls_client_name(SSL *session)
{
	X509 *certificate = SSL_get0_peer_certificate(session);
	X509_NAME *subject = certificate ? X509_get_subject_name(certificate) : NULL;
	int at = subject ? X509_NAME_get_index_by_NID(subject, NID_commonName, -1) : -1;
	uint8_t *text;
	char *name = NULL;
	int length;

	/* Two names, or a zero byte inside one, could pass for somebody else. */
	if (at < 0 || X509_NAME_get_index_by_NID(subject, NID_commonName, at) >= 0)
		return NULL;
	length = ASN1_STRING_to_UTF8(
		&text, X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, at)));
	if (length < 0)
		return NULL;
	if (length > 0 && memchr(text, '\0', length) == NULL)
		name = allocated(strndup((char *) text, length));
	OPENSSL_free(text);
	return name;
}
