# The checker needs only libpq. "soak" and "churn" also need a PostgreSQL with
# etcdwatch and etcdwatch_inject first on PATH, as scripts/with-postgres provides.
PG_CONFIG ?= pg_config

CFLAGS ?= -O2 -g
override CFLAGS += -std=gnu11 -Wall -Wextra -pthread $(COPT)
override CPPFLAGS += -I../../src -I$(shell $(PG_CONFIG) --includedir)
LIBPQ_DIR := $(shell $(PG_CONFIG) --libdir)

OBJS = $(patsubst %.c,%.o,$(wildcard *.c)) codec.o
vpath codec.c ../../src/packed

all: robustness

robustness: $(OBJS)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ -L$(LIBPQ_DIR) -Wl,-rpath,$(LIBPQ_DIR) -lpq

$(OBJS): $(wildcard *.h ../../src/packed/*.h)

soak: robustness
	./robustness run --operations 1000000 --faults 200 $(SOAK_OPTIONS)

churn: robustness
	./robustness churn $(SOAK_OPTIONS)

clean:
	rm -f robustness $(OBJS)

.PHONY: all soak churn clean
