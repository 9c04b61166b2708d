# The checker needs libpq and the gateway's libraries. "soak" and "churn" also need the
# gateway, and a PostgreSQL with etcdwatch and etcdwatch_inject, first on PATH, as
# scripts/with-postgres provides.
PG_CONFIG ?= pg_config

all: robustness robustness.so

include ../grpc/grpc.mk

CFLAGS ?= -O2 -g
override CFLAGS += -std=gnu11 -Wall -Wextra -pthread $(COPT)
override CPPFLAGS += -I../../src $(GRPC_CFLAGS) -I$(shell $(PG_CONFIG) --includedir)
LIBPQ_DIR := $(shell $(PG_CONFIG) --libdir)

OBJS = $(patsubst %.c,%.o,$(wildcard *.c) $(notdir $(GRPC_SOURCES)) codec.c)
vpath %.c $(GRPC) ../../src/packed

robustness: $(OBJS) $(GRPC_MESSAGES)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ -L$(LIBPQ_DIR) -Wl,-rpath,$(LIBPQ_DIR) -lpq $(GRPC_LIBS)

# The servers load it, so it gets none of the flags of a sanitized build.
robustness.so: preload/waits.c
	$(CC) -O2 -Wall -Wextra -shared -fPIC -o $@ $< -ldl

$(OBJS): $(wildcard *.h $(GRPC)/*.h ../../src/packed/*.h) $(GRPC_MESSAGES)

soak: all
	./robustness run --operations 1000000 --faults 200 $(SOAK_OPTIONS)

churn: robustness
	./robustness churn $(SOAK_OPTIONS)

clean:
	rm -f robustness robustness.so $(OBJS)

.PHONY: all soak churn clean
