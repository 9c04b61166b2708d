# What the library, the command and their tests are built with, and where they go.

PG_CONFIG ?= pg_config
PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
CFLAGS ?= -O2 -g

CLIENT := $(patsubst %/,%,$(dir $(lastword $(MAKEFILE_LIST))))
PACKED := $(CLIENT)/../packed
STATIC_LIBRARY := $(CLIENT)/libetcdwatch.a

# The system's libpq serves every server version.  Failing that, take the server's own.
ifeq ($(shell pkg-config --atleast-version=14 libpq 2>/dev/null && echo found),found)
PQ_CFLAGS := $(shell pkg-config --cflags-only-I libpq)
PQ_LIBS := $(shell pkg-config --libs libpq)
else
PQ_CFLAGS := -I$(shell $(PG_CONFIG) --includedir)
PQ_LIBS := $(foreach dir,$(shell $(PG_CONFIG) --libdir),-L$(dir) -Wl,-rpath,$(dir)) -lpq
endif

COMPILE = $(CC) -std=gnu11 -D_GNU_SOURCE -I$(CLIENT) $(CPPFLAGS) -pthread -MMD -MP \
	-Wall -Wextra -Wmissing-prototypes -Wshadow $(CFLAGS) $(COPT)
LINK = $(CC) -pthread $(CFLAGS) $(COPT) $(LDFLAGS)
