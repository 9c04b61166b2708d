# The benchmark; docs/performance.md explains it. "run" and "wide" expect the
# environment of scripts/with-postgres.

PG_CONFIG ?= pg_config
CFLAGS ?= -O2 -g

compile = $(CC) -std=gnu11 -Wall -Wextra $(CFLAGS) $(COPT) $(CPPFLAGS) $(LDFLAGS) \
	-I$(shell $(PG_CONFIG) --includedir) -o $@ $(filter %.c %.a,$^) -lpq

options = $(if $(ROWS),--rows $(ROWS)) $(SECONDS:%=--seconds %) $(ROUNDS:%=--rounds %) \
	$(SCALE:%=--scale %) $(SIDE:%=--side %)

all: build/load

build/load: $(wildcard load/*.[ch])
	@mkdir -p build
	$(compile) -lnghttp2 -lm

run: all
	@python3 -B -m harness main $(options)

wide: all
	@python3 -B -m harness wide $(options)

clean:
	rm -rf build

.PHONY: all run wide clean
