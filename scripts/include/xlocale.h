/*
 * conda-forge configures PostgreSQL against a glibc that still had this header, so
 * the server's headers include it.  What it declared is in locale.h today.
 */
#include <locale.h>
